# The head: Ray and the service. Its Python is the one that common.sh gives the boards.
FROM python:3.12.11-slim-bookworm

# The locked packages need no system library that this image lacks. dlasplit turns ONNX Runtime's
# telemetry off by itself; this covers any other program that is run in the container.
ENV ORT_DISABLE_TELEMETRY=1 PIP_DISABLE_PIP_VERSION_CHECK=1

COPY requirements/runtime.txt /src/requirements/
RUN python -m venv /opt/dlasplit/venv \
    && /opt/dlasplit/venv/bin/pip install --no-cache-dir --no-deps -r /src/requirements/runtime.txt

COPY pyproject.toml README.md /src/
COPY optimizer /src/optimizer
COPY workers /src/workers
COPY search_spaces /src/search_spaces
COPY deploy/run /opt/dlasplit/run
RUN /opt/dlasplit/venv/bin/pip install --no-cache-dir --no-deps /src \
    && useradd --system --uid 999 --create-home --home-dir /var/lib/dlasplit dlasplit

USER 999
VOLUME /var/lib/dlasplit
# The container ends with either part, and is then started again.
CMD ["bash", "-c", "/opt/dlasplit/run head & /opt/dlasplit/run serve & wait -n; exit 1"]
