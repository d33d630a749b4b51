# The example server, with its compile caches filled and proved while the image is built.
# From the top of the repository, on the kind of machine that will run it:
#
#   docker build -f examples/Dockerfile -t embedder .

FROM python:3.12-slim AS installed
# torch needs g++ on a CPU, even where every kernel comes from the cache.
RUN apt-get update && apt-get install -y --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml README.md /src/
COPY coldwarm /src/coldwarm
COPY scenarios /src/scenarios
RUN pip install --no-cache-dir /src torch transformers fastapi uvicorn
ENV HF_HOME=/models
RUN hf download sentence-transformers/all-MiniLM-L6-v2 --include '*.json' --include '*.txt' --include '*.safetensors'

FROM installed
ENV HF_HUB_OFFLINE=1
WORKDIR /app
COPY examples/embedding_server.py .
# The build fails unless a start from /opt/tuned hits.
RUN coldwarm pack --save /opt/tuned --ready-url http://127.0.0.1:8000/health \
    --request http://127.0.0.1:8000/embed --data '{"texts": ["Hello"]}' \
    --header 'Content-Type: application/json' -- python -m uvicorn embedding_server:app
USER 1000
CMD ["/opt/tuned/run", "python", "-m", "uvicorn", "embedding_server:app", "--host", "0.0.0.0"]
