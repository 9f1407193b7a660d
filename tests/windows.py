"""The tests that run on Windows, and why some among them are skipped there.

`python tests/windows.py` lists the files.
"""

# Most of the other files need a browser, a server that a signal stops, or a cluster.
FILES = """
accidents audit background_upkeep calibrate changes cli collection collection_safety documents
duplicates embed engines extras files filter_values filters formats kernels keys keywords machine
maintenance many_shards masked metadata native_readers pack pca processes promises records
replacing round_trips search_options shard_manifest shards speed sync tables thread_pool topics
words
"""
SKIPPED = {
    "Windows has no fork.": """
        accidents::a_killed_writers_child_holds_no_lock
        collection_safety::a_child_goes_on_after_its_parent_has_closed
        collection_safety::a_child_of_a_transaction_refuses_and_does_no_harm
        processes::a_forked_process_neither_keeps_nor_frees_the_lock
        sync::edits_renames_deletions_and_kills_end_equal_to_a_fresh_sync
        thread_pool::a_child_that_is_forked_during_searches_can_search
    """,
    "It stands in for a full disk or too many open files by setrlimit, which Windows lacks.": """
        accidents::opening_on_a_full_disk_is_said
        accidents::running_out_of_descriptors_is_said
        collection_safety::a_full_disk_loses_nothing
        files::a_failed_save_leaves_the_old_file[full_disk
        maintenance::neither_does_harm_on_a_full_disk
        many_shards::262_shards_are_mapped_once_and_hold_no_descriptors
    """,
    "It needs the permissions of POSIX.": """
        accidents::a_read_only_folder_is_said_to_be
        maintenance::a_backup_is_as_private_as_its_collection
    """,
    "It needs the signals of POSIX.": """
        accidents::interrupts_at_random_moments
        sync::watching_follows_changes_and_outlasts_a_missing_folder
    """,
    "It is about macOS.": "machine::a_full_sync_is_asked_for_where_there_is_one",
    "Windows does not let the folder of an open collection be removed.": """
        collection_safety::a_folder_that_was_removed_or_replaced_takes_no_more_rows
    """,
    "On Windows, the old index stays on disk for as long as the other handle maps it.": """
        maintenance::compacting_gives_the_space_back
    """,
    "Symbolic links need a privilege on Windows, and Wine 8 makes none.": """
        documents::a_listing_names_links_stores_and_odd_files
        documents::embed_reads_or_names_every_file_of_a_folder
        sync::what_cannot_be_read_just_now_removes_nothing
    """,
    "pyarrow takes named time zones from Windows, and finds none under Wine 8.": """
        filters::a_date_is_its_whole_day[column2
        filters::a_date_is_its_whole_day[column3
        filters::a_time_is_an_instant_in_the_columns_zone[Asia/Tokyo
    """,
}


def reason_to_skip(test):
    """`test` is pytest's id. What follows a bracket in SKIPPED is one of its parameters."""
    short = test.rpartition("/test_")[2].replace(".py::test_", "::")
    name, _, parameters = short.partition("[")
    for reason, entries in SKIPPED.items():
        for wanted, _, parameter in (entry.partition("[") for entry in entries.split()):
            if wanted == name and parameter in parameters:
                return reason
    return None


if __name__ == "__main__":
    print(*(f"tests/test_{name}.py" for name in FILES.split()), sep="\n")
