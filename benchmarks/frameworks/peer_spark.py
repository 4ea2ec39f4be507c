"""Spark MLlib in local mode, on a native OpenBLAS.

`SPARK_OPENBLAS` is the path of the library, if the system's `libopenblas.so.0` is absent or too old
to know the CPU. It serves as both BLAS and LAPACK.
"""

import ctypes
import os
import sys
from functools import cache

import numpy as np
import pyarrow.parquet as pq
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.clustering import GaussianMixture
from pyspark.ml.feature import FeatureHasher
from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.ml.recommendation import ALS
from pyspark.sql import SparkSession
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from benchmarks.frameworks.files import FIELD_NAMES, HASH_BITS, features_of
from benchmarks.harness import CORES


def mixture(source, folder, **settings):
    rows = _vectors(_read(source))
    model = GaussianMixture(tol=0, seed=0, **settings).fit(rows)
    model.save(f"{folder}/model")

    def log_densities(test):
        X = features_of(pq.read_table(test))
        parts = [
            multivariate_normal(mean, cov.toArray()) for mean, cov in model.gaussiansDF.collect()
        ]
        return logsumexp([part.logpdf(X) for part in parts], 0, np.array(model.weights)[:, None])

    return log_densities


def completion(source, folder, **settings):
    blocks = {"numUserBlocks": CORES, "numItemBlocks": CORES, "checkpointInterval": -1}
    rows = _read(source)
    model = ALS(seed=0, **blocks, **settings).fit(rows)
    model.save(f"{folder}/model")

    def predictions(test):
        pairs = pq.read_table(test)
        users = _factors(model.userFactors, pairs["user"].to_numpy())
        return np.vecdot(users, _factors(model.itemFactors, pairs["item"].to_numpy()))

    return predictions


def clicks(source, folder, **settings):
    def hashed(rows):
        return FeatureHasher(
            numFeatures=2**HASH_BITS, inputCols=FIELD_NAMES, outputCol="features"
        ).transform(rows)

    return _logistic(hashed, source, folder, standardization=False, **settings)


def numbers(source, folder, **settings):
    return _logistic(_vectors, source, folder, **settings)


def _logistic(prepare, source, folder, **settings):
    rows = prepare(_read(source)).select("label", "features")
    if settings.pop("cache", False):
        rows = rows.cache()
    model = LogisticRegression(elasticNetParam=1, tol=0, **settings).fit(rows)
    model.save(f"{folder}/model")

    def scores(test):
        scored = model.transform(prepare(_read(test)))
        return scored.select(vector_to_array("rawPrediction")[1]).toArrow()[0].to_numpy()

    return scores


def _vectors(rows):
    return rows.withColumn("features", array_to_vector("features"))


def _factors(frame, wanted):
    """The factors of the `wanted` ids, and zeros for the unknown."""
    table = frame.toArrow()
    ids, known = table["id"].to_numpy(), features_of(table)
    factors = np.zeros((max(ids.max(), wanted.max()) + 1, known.shape[1]), np.float32)
    factors[ids] = known
    return factors[wanted]


def _read(source):
    return _session().read.parquet(source)


@cache
def _session():
    library = os.environ.get("SPARK_OPENBLAS", "libopenblas.so.0")
    key = "nativeLibPath" if os.sep in library else "nativeLib"
    natives = [f"-Ddev.ludovic.netlib.{name}.{key}={library}" for name in ("blas", "lapack")]
    # Spark's tasks supply the threads.
    os.environ.update(OPENBLAS_NUM_THREADS="1", SPARK_LOCAL_IP="127.0.0.1")
    os.environ["PYSPARK_PYTHON"] = sys.executable
    settings = {
        "spark.master": f"local[{CORES}]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "8g",
        "spark.driver.extraJavaOptions": " ".join([*natives, "-XX:+UseParallelGC"]),
        "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
        "spark.kryoserializer.buffer.max": "512m",
        "spark.sql.shuffle.partitions": CORES,
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.log.level": "ERROR",
    }
    session = SparkSession.builder.config(map=settings).getOrCreate()
    print(f"\nSpark {session.version} with {_native_libraries(session, library)}", flush=True)
    return session


def _native_libraries(session, library):
    """What netlib has loaded. It falls back on Java in silence, which would void the figures."""
    netlib = session._jvm.dev.ludovic.netlib
    loaded = netlib.blas.BLAS.getInstance(), netlib.lapack.LAPACK.getInstance()
    names = [each.getClass().getSimpleName() for each in loaded]
    if names != ["JNIBLAS", "JNILAPACK"]:
        raise RuntimeError(f"Spark loaded {names} and not {library}: set SPARK_OPENBLAS")
    describe = ctypes.CDLL(library).openblas_get_config
    describe.restype = ctypes.c_char_p
    return f"{' and '.join(names)} on {describe().decode()}"
