# From the repository's root: docker build -f plugins/gateway/Dockerfile -t deltaic-gateway .
FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/deltaic && /opt/deltaic/bin/pip install --no-cache-dir . ./plugins/*/

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home deltaic && install -d -o deltaic /data
COPY --from=build /opt/deltaic /opt/deltaic
# The settings are mounted, and keys come from the environment. Without Valkey, /data is the store.
ENV PATH=/opt/deltaic/bin:$PATH DELTAIC_CONFIG=/etc/deltaic/gateway.toml XDG_DATA_HOME=/data
USER 10001
VOLUME /data
EXPOSE 4000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:4000/ready')"]
CMD ["deltaic", "serve", "--host", "0.0.0.0"]
