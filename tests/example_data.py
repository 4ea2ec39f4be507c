"""The manual's examples, and small made-up input for them and for the job files in configs/."""

import gzip
import io
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import soundfile
from PIL import Image

import sparsedist as sd
from sparsedist.storage.places import read_bytes, write_bytes

ROOT = Path(__file__).parents[1]
CONFIGS = ROOT / "configs"
DATE = "2026-03-01"


def blocks(page):
    """The (language, text) of each fenced block of a Markdown page."""
    return re.findall(r"^```(python|py|yaml|sh)\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def write_example_data(root):
    rng = np.random.default_rng(0)

    def text(name, lines):
        write_bytes(f"{root}/{name}", "\n".join([*lines, ""]).encode())

    def binary(name, write):
        write(buffer := io.BytesIO())
        write_bytes(f"{root}/{name}", buffer.getvalue())

    vectors = rng.normal(size=(300, 40)) + 3 * rng.normal(size=(4, 40)).repeat(75, axis=0)
    sd.write_zarr(vectors[:, :4], f"{root}/patches.zarr")
    table = pa.table({"id": [f"{i:03}" for i in range(300)], "vector": vectors.tolist()})
    binary("vectors/a.parquet", lambda file: pq.write_table(table, file))

    binary(
        f"{DATE}/a.parquet",
        lambda file: pq.write_table(pa.table(list(vectors.T[:3]), list("xyz")), file),
    )

    taste = 3 + rng.normal(size=(60, 2)) @ rng.normal(size=(2, 30))
    seen = np.argwhere(rng.random(taste.shape) < 0.5)
    text("ratings/a.csv", ["user,item,rating", *(f"u{u},i{i},{taste[u, i]:.1f}" for u, i in seen)])
    movies = "userId,movieId,rating,timestamp\n1,7,4.5,964982703\n2,7,3,964982224\n"
    write_bytes(f"{root}/bucket/ratings/a.csv.gz", gzip.compress(movies.encode()))
    text("pairs.csv", ["user,item", "u1,i2", "stranger,i3"])

    visits = [
        f"r{i},{price},s{site},d{i % 3},buy item{site},{int(rng.random() < site / 5)}"
        for i, (price, site) in enumerate(rng.integers(0, 5, (400, 2)))
    ]
    text("clicks/a.csv", ["request,price,site,device,query,clicked", *visits])
    clicks = pyarrow.csv.read_csv(io.BytesIO(read_bytes(f"{root}/clicks/a.csv")))
    with_ads = clicks.append_column("ad", clicks["device"])
    binary("clicks/a.parquet", lambda file: pq.write_table(with_ads, file))
    requests = [visit.rpartition(",")[0] for visit in visits[:9]]
    text("requests/a.csv", ["request,price,site,device,query", *requests])
    text("libsvm/a.svm", [f"{int(a > b)} 1:{a:.2f} 3:{b:.2f}" for a, b in vectors[:, :2]])

    wave = np.sin(np.arange(4096) / 7) / 2 + rng.normal(0, 0.05, 4096)
    binary("signal/a.wav", lambda file: soundfile.write(file, wave, 8000, format="WAV"))
    clean = 128 + 80 * np.sin(np.arange(32)[:, None] / 3) * np.cos(np.arange(32) / 5)
    for folder, noise in (("pictures", 2), ("noisy", 15)):
        picture = Image.fromarray(rng.normal(clean, noise).clip(0, 255).astype(np.uint8))
        binary(f"{folder}/a.png", lambda file, picture=picture: picture.save(file, "PNG"))
