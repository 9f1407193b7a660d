# An image that syncs and serves. docs/serving.md has the commands that run it.
FROM python:3.13 AS build
COPY . /source
RUN python -m venv /opt/eigenpack \
    && /opt/eigenpack/bin/pip install --no-cache-dir "/source[text,documents,server]"

FROM python:3.13-slim
COPY --from=build /opt/eigenpack /opt/eigenpack
RUN useradd --create-home eigenpack && install --directory --owner eigenpack /data
USER eigenpack
# The volume keeps the collections, and the models that were downloaded for them.
ENV PATH=/opt/eigenpack/bin:$PATH HF_HOME=/data/.models
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["eigenpack"]
# This address needs a token, so the server refuses to start without EIGENPACK_TOKEN.
CMD ["serve", "docs", "--host", "0.0.0.0"]
