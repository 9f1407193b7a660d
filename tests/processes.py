"""Workers in other processes, and rows that any process can make again."""

import importlib
import multiprocessing
import os
import pickle
import signal
import traceback

import numpy as np

WIDTH = 12
CAN_FORK = hasattr(os, "fork")
resource = importlib.import_module("resource") if CAN_FORK else None
# These are the exit codes of a killed worker, and of a killed `Popen`.
KILLED, KILLED_PROGRAM = (-signal.SIGKILL,) * 2 if CAN_FORK else (-signal.SIGTERM, 1)


def _run(work, ready):
    work = work if CAN_FORK else pickle.loads(work)
    ready.wait(120)
    work()


def together(works):
    """Processes that begin their work at one moment. They are forked if they can be, for speed."""
    if not CAN_FORK:
        import cloudpickle

        works = [cloudpickle.dumps(work) for work in works]
    context = multiprocessing.get_context("fork" if CAN_FORK else "spawn")
    ready = context.Barrier(len(works) + 1)
    workers = [context.Process(target=_run, args=(work, ready)) for work in works]
    for worker in workers:
        worker.start()
    ready.wait(120)
    return workers


def started(work):
    return together([work])[0]


def exit_codes(*workers):
    for worker in workers:
        worker.join()
    return [worker.exitcode for worker in workers]


def kill(worker):
    worker.kill()
    assert exit_codes(worker) == [KILLED]


def forked(work):
    """The child's process id. Its exit status is 0 if the work raised nothing."""
    if child := os.fork():
        return child
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def succeeded(child):
    return os.waitpid(child, 0)[1] == 0


def batch(step, size):
    keys = np.arange(step * size, (step + 1) * size)
    return np.random.default_rng(step).standard_normal((size, WIDTH), np.float32), keys
