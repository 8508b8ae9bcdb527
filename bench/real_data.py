"""Builds and caches three real data sets: text embeddings, images and molecular fingerprints.

`python bench/real_data.py --real-data=DIR` fills the cache ahead of a benchmark run.
"""

import argparse
import gzip
import itertools
from pathlib import Path

import numpy as np

DEFAULT_CACHE_DIRECTORY = Path(__file__).parent / "cache"
EMBEDDING_MODEL = "Xenova/all-MiniLM-L6-v2"
EMBEDDING_BATCH_SIZE = 32
FINGERPRINT_BIT_COUNT = 2048


class MissingSourceError(Exception):
    """A data set is not cached, and a file or package that builds it is missing."""


def read_definitions(paths):
    """Return each WordNet entry's gloss up to its first semicolon."""
    lines = (line for path in paths for line in path.read_text().splitlines())
    # The license header is indented.
    entries = (line for line in lines if not line.startswith(" "))
    return [entry.partition("|")[2].partition(";")[0].strip() for entry in entries]


def embed_texts(texts, thread_count):
    """Return the mean of each text's token vectors, scaled to unit length."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession, SessionOptions
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(EMBEDDING_MODEL, "tokenizer.json")).compile()
    options = SessionOptions()
    options.intra_op_num_threads = thread_count
    model = InferenceSession(hf_hub_download(EMBEDDING_MODEL, "onnx/model_quantized.onnx"), options)

    token_ids = [tokenizer.encode(text, padding=None).ids for text in texts]
    token_counts = [len(ids) for ids in token_ids]
    order = np.argsort(token_counts, kind="stable")
    batches = []
    # The texts of a batch have the same token count, so none is padded.
    for _, group in itertools.groupby(order, token_counts.__getitem__):
        for indices in itertools.batched(group, EMBEDDING_BATCH_SIZE, strict=False):
            ids = np.array([token_ids[index] for index in indices], np.int64)
            mask, types = np.ones_like(ids), np.zeros_like(ids)
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
            batches.append(model.run(None, inputs)[0].mean(axis=1))
    embeddings = np.concatenate(batches)[order.argsort()]
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)


def read_images(path):
    """Return the 28 × 28 images of a gzipped IDX file, one per row."""
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16).reshape(-1, 784)


def compute_fingerprints(smiles):
    """Return the packed Morgan fingerprints, of radius 2, of the SMILES that RDKit can parse."""
    from rdkit import Chem, rdBase
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    morgan = GetMorganGenerator(radius=2, fpSize=FINGERPRINT_BIT_COUNT)
    with rdBase.BlockLogs():
        molecules = filter(None, map(Chem.MolFromSmiles, smiles))
        return np.array([np.packbits(morgan.GetFingerprintAsNumPy(m)) for m in molecules])


def _find_source(file_name, data_directory, debian_package=None, debian_directory=None):
    for directory in filter(None, (data_directory, debian_directory)):
        if (path := Path(directory, file_name)).exists():
            return path
    alternative = f", or Debian's {debian_package}" if debian_package else ""
    raise MissingSourceError(f"needs {file_name} in the directory of --real-data{alternative}")


def _build_wordnet(data_directory, thread_count):
    paths = [
        _find_source(f"data.{part}", data_directory, "wordnet-base", "/usr/share/wordnet")
        for part in ("noun", "verb", "adj", "adv")
    ]
    return embed_texts(read_definitions(paths), thread_count)


def _build_fashion_mnist(data_directory, _thread_count):
    debian = ("dataset-fashion-mnist", "/usr/share/datasets/fashion-mnist")
    return read_images(_find_source("train-images-idx3-ubyte.gz", data_directory, *debian))


def _build_molecules(data_directory, _thread_count):
    with gzip.open(_find_source("molecules.smi.gz", data_directory), "rt") as lines:
        return compute_fingerprints(lines)


BUILDERS = {
    "fashion_mnist": _build_fashion_mnist,
    "molecules": _build_molecules,
    "wordnet": _build_wordnet,
}


def get_path(name, cache_directory):
    return cache_directory / f"{name}.npy"


def ensure_cached(path, build):
    """Return `path`, after saving the array `build()` there if the file does not exist."""
    if not path.exists():
        array = build()
        path.parent.mkdir(parents=True, exist_ok=True)
        # An interrupted write must not leave a truncated file in the cache.
        temporary_path = path.with_suffix(".partial.npy")
        np.save(temporary_path, array)
        temporary_path.replace(path)
    return path


def ensure_built(name, data_directory, cache_directory, thread_count):
    """Return the path of the data set's .npy file, which is built unless it is cached."""
    try:
        return ensure_cached(
            get_path(name, cache_directory), lambda: BUILDERS[name](data_directory, thread_count)
        )
    except ModuleNotFoundError as error:
        raise MissingSourceError(f"needs the package {error.name}") from error


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", choices=BUILDERS, help="data sets (default: all)")
    parser.add_argument("--real-data", type=Path, metavar="DIR", help="the source files")
    parser.add_argument("--data-cache", type=Path, metavar="DIR", default=DEFAULT_CACHE_DIRECTORY)
    parser.add_argument("--threads", type=int, metavar="N", default=0, help="default: all cores")
    options = parser.parse_args()
    for name in options.names or BUILDERS:
        try:
            path = ensure_built(name, options.real_data, options.data_cache, options.threads)
        except MissingSourceError as error:
            print(f"{name}: skipped, {error}", flush=True)
        else:
            array = np.load(path, mmap_mode="r")
            print(f"{name}: {path}, shape {array.shape}, {array.dtype}", flush=True)


if __name__ == "__main__":
    main()
