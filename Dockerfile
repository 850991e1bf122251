FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml requirements.lock README.md ./
COPY gateway gateway
COPY scripts/vocabulary.py scripts/
RUN python -m venv /opt/turnkeep \
    && /opt/turnkeep/bin/pip install --no-cache-dir --constraint requirements.lock \
        ".[postgresql,mysql,otel]"
RUN TIKTOKEN_CACHE_DIR=/opt/turnkeep/vocabulary /opt/turnkeep/bin/python scripts/vocabulary.py

FROM python:3.11-slim-bookworm
# redis-server is the private Redis of a container that has no GATEWAY_REDIS_URL.
RUN apt-get update \
    && apt-get install -y --no-install-recommends redis-server \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --no-create-home turnkeep \
    && install -d -o turnkeep -g turnkeep -m 700 /data
COPY --from=build /opt/turnkeep /opt/turnkeep
COPY config.yaml /etc/turnkeep/
ENV PATH=/opt/turnkeep/bin:$PATH \
    TIKTOKEN_CACHE_DIR=/opt/turnkeep/vocabulary \
    GATEWAY_CONFIG=/etc/turnkeep/config.yaml \
    GATEWAY_DATA_DIR=/data
USER 10001
VOLUME /data
EXPOSE 8080
# The empty ProxyHandler keeps the check from going to HTTP_PROXY.
HEALTHCHECK --interval=10s --start-period=20s \
    CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8080/readyz')"]
ENTRYPOINT ["gateway"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8080"]
