# The server, or with the command `worker` a Temporal worker. docs/guides/deployment.md is the guide.
ARG BASE=python:3.13-slim-bookworm

FROM ${BASE} AS build
COPY . /source
RUN python3 -m venv /opt/threadlang \
    && /opt/threadlang/bin/pip install --no-cache-dir "/source[temporal,mcp,otel]"

FROM ${BASE}
RUN useradd --uid 10001 --user-group --create-home threadlang \
    && install -d -o threadlang -g threadlang -m 700 /data
COPY --from=build /opt/threadlang /opt/threadlang
ENV PATH=/opt/threadlang/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /app
VOLUME /data
EXPOSE 8765

# A worker has no port. It exits when it fails, so it is healthy for as long as it runs.
HEALTHCHECK --interval=15s --timeout=5s --start-period=15s CMD ["sh", "-c", \
    "grep -qzx worker /proc/1/cmdline || no_proxy=127.0.0.1 python -c 'import urllib.request as r; r.urlopen(\"http://127.0.0.1:8765/healthz\")'"]

ENTRYPOINT ["threadlang"]
CMD ["serve", "--store", "/data/runs.db", "--host", "0.0.0.0"]
