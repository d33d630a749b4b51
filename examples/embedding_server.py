"""A sentence embedding server: all-MiniLM-L6-v2 under torch.compile, on loopback only.

    pip install fastapi uvicorn torch transformers
    python examples/embedding_server.py --port 8000
    curl http://127.0.0.1:8000/embed -H 'Content-Type: application/json' -d '{"texts": ["Hello"]}'

The first start downloads the model, of 90 MB. docs/timeline.md measures this server.
"""

import argparse
from contextlib import asynccontextmanager
from typing import Annotated

import torch
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel, Field
from transformers import AutoModel, AutoTokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TOKENS = 128  # every text is padded or cut to this, so that one compiled graph serves all


class Embedder:
    def __init__(self):
        self.tokenizer = AutoTokenizer.from_pretrained(MODEL)
        self.model = torch.compile(AutoModel.from_pretrained(MODEL).eval())

    @torch.inference_mode()
    def embed(self, text):
        inputs = self.tokenizer(
            text, padding="max_length", truncation=True, max_length=TOKENS, return_tensors="pt"
        )
        states = self.model(**inputs).last_hidden_state[0]
        mean = states[inputs["attention_mask"][0].bool()].mean(dim=0)
        return torch.nn.functional.normalize(mean, dim=0).tolist()


class Texts(BaseModel):
    texts: Annotated[list[str], Field(min_length=1, max_length=64)]


@asynccontextmanager
async def lifespan(app):
    app.state.embedder = Embedder()
    app.state.embedder.embed("Compile before the first request comes.")
    yield


app = FastAPI(lifespan=lifespan)


@app.get("/health")
async def health():
    return {"status": "ok"}


@app.post("/embed")
async def embed(request: Texts):
    return {"embeddings": [app.state.embedder.embed(text) for text in request.texts]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve sentence embeddings.")
    parser.add_argument("--port", type=int, default=8000)
    uvicorn.run(app, host="127.0.0.1", port=parser.parse_args().port)
