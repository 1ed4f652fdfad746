# From the repository's root:
#   docker build -f deploy/Dockerfile -t tflogs .                                 the full package
#   docker build -f deploy/Dockerfile -t tflogs-bundle --target bundle .          the self-contained collector
ARG BASE=python:3.13-slim-bookworm

FROM ${BASE} AS bundling
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY pyproject.toml requirements.lock ./
COPY pipeline pipeline
COPY deploy/collector deploy/collector
COPY deploy/bundle deploy/bundle
RUN deploy/bundle/build.sh /opt/tflogs

FROM scratch AS bundle
COPY --from=bundling /opt/tflogs /opt/tflogs

FROM ${BASE} AS building
WORKDIR /src
COPY pyproject.toml requirements.lock README.md ./
COPY pipeline pipeline
RUN python -m venv /opt/tflogs && /opt/tflogs/bin/pip install --no-cache-dir --constraint requirements.lock .

FROM ${BASE} AS server
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp --shell /usr/sbin/nologin tflogs \
    && install -d -o 10001 -g 10001 -m 750 /var/lib/tflogs
COPY --from=building /opt/tflogs /opt/tflogs
ENV PATH=/opt/tflogs/bin:$PATH \
    HOME=/tmp \
    TFLOGS_LISTEN=0.0.0.0:8642 \
    TFLOGS_STORE=/var/lib/tflogs/store
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/tflogs
VOLUME /var/lib/tflogs
EXPOSE 8642
HEALTHCHECK --interval=15s --start-period=60s CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:8642'); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["tflogs"]
CMD ["serve"]
