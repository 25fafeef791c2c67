"""The plain service that a team would write: FastAPI, the SavedModel and a Faiss index, with no blend.

The environment names its release's folder (RELEASE) and its index file (INDEX).
"""

import os

import faiss
import numpy as np
import pyarrow.parquet as pq
import tensorflow as tf
from fastapi import FastAPI
from pydantic import BaseModel

app, index = FastAPI(), faiss.read_index(os.environ["INDEX"])
saved = tf.saved_model.load(os.environ["RELEASE"])
encode = saved.signatures["serving_default"]
length = encode.structured_input_signature[1]["item_ids"].shape[1]
item_ids = pq.read_table(f"{os.environ['RELEASE']}/vocabulary.parquet")["item_id"].to_pylist()


class Request(BaseModel):
    history: list[str]
    exclude: list[str]
    n: int


class Item(BaseModel):
    id: str
    score: float


@app.post("/v1/recommend")
def recommend(request: Request) -> list[Item]:
    interests = encode(item_ids=tf.constant([([""] * length + request.history)[-length:]]))["interests"]
    scores, found = (
        part.ravel() for part in index.search(interests.numpy()[0], request.n + len(request.exclude))
    )
    listed, banned = [], set(request.exclude)
    for at in np.argsort(-scores):
        if found[at] >= 0 and (item_id := item_ids[found[at]]) not in banned:
            banned.add(item_id)
            listed.append(Item(id=item_id, score=scores[at]))
            if len(listed) == request.n:
                break
    return listed
