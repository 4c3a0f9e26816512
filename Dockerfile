# The server. Downloaded and prepared models are kept in the volume /data.
#
#   docker build -t stapes .
#   docker run -p 127.0.0.1:8000:8000 -v stapes:/data stapes --model whisper-base
FROM python:3.13-bookworm AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/stapes && /opt/stapes/bin/pip install --no-cache-dir '.[http,wyoming]'

FROM python:3.13-slim-bookworm
COPY --from=build /opt/stapes /opt/stapes
RUN useradd --uid 1000 --create-home --home-dir /data stapes
USER 1000
ENV PATH=/opt/stapes/bin:$PATH
VOLUME /data
EXPOSE 8000 10300
HEALTHCHECK --start-period=15m CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/health')"]
ENTRYPOINT ["stapes", "serve", "--host", "0.0.0.0", "--port", "8000"]
