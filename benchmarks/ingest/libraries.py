"""Each reader's library by itself: it parses a file into memory, and says how many rows it has."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile
from PIL import Image
from pyarrow import csv
from sklearn.datasets import load_svmlight_file

from benchmarks.harness import CORES


def on_every_core(read, paths):
    with ThreadPoolExecutor(CORES) as pool:
        return sum(pool.map(read, paths))


def arrow_csv(path, texts=()):
    types = csv.ConvertOptions(column_types=dict.fromkeys(texts, pa.string()))
    # With its default of 1 MB, Arrow is slower on wide tables.
    return len(csv.read_csv(path, csv.ReadOptions(block_size=2**22), convert_options=types))


def arrow_parquet(path):
    return len(pq.read_table(path))


def scikit_learn(path):
    return len(load_svmlight_file(path)[1])


def pillow(path):
    with Image.open(path) as image:
        return int(np.asarray(image).size > 0)


def libsndfile(path):
    return len(soundfile.read(path, dtype="float32")[0])
