"""Leave-one-speaker-out with librosa and scikit-learn, at the sizes of the `lpc` recipe. Prints the error.

With --copies, each clip also gets as many noisy, trimmed copies as the recipe makes.
"""

import sys
import tomllib
import warnings
from pathlib import Path

import librosa
import numpy as np
from joblib import Parallel, delayed
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

RECIPE = tomllib.loads((Path(__file__).parents[2] / "pipeline/words/recipes/lpc.toml").read_text())
COPIES = RECIPE["copies"] if "--copies" in sys.argv else 0
random = np.random.default_rng(0)


def template(samples: np.ndarray) -> np.ndarray:
    emphasized = librosa.util.fix_length(librosa.effects.preemphasis(samples), size=max(len(samples), 360))
    frames = librosa.util.frame(emphasized, frame_length=240, hop_length=120).T * np.hamming(240)
    levels = np.log((frames**2).sum(axis=1) + 1e-9)
    inverse_filters = np.fft.rfft(librosa.lpc(frames + 1e-9, order=RECIPE["order"]), 64)
    cepstra = np.fft.irfft(-np.log(np.abs(inverse_filters)))[:, 1 : RECIPE["order"] + 1]
    vectors = np.c_[cepstra, levels - levels.max()]
    places = np.linspace(0, len(vectors) - 1, RECIPE["frames"])
    return np.stack([np.interp(places, np.arange(len(vectors)), column) for column in vectors.T])


def versions(path: Path) -> list[np.ndarray]:
    word = librosa.effects.trim(librosa.load(path, sr=8000)[0], top_db=30, frame_length=240, hop_length=120)[0]
    noisy = (word + random.normal(0, 0.03 * word.std(), len(word)) for _ in range(COPIES))
    return [template(word), *(template(copy[random.integers(len(word) // 10) :]) for copy in noisy)]


def mistakes(templates: np.ndarray, words: np.ndarray, train: np.ndarray, test: np.ndarray) -> int:
    warnings.simplefilter("ignore")
    centred = templates - templates[train, 0].mean(axis=0)
    rows = centred[train, 0].reshape(-1, RECIPE["frames"])
    bases = np.linalg.eigh(rows.T @ rows).eigenvectors[:, -RECIPE["temporal_bases"] :]
    features = (centred @ bases).reshape(len(words), 1 + COPIES, -1).astype(np.float32)
    network = MLPClassifier(RECIPE["hidden"], batch_size=RECIPE["batch_size"], max_iter=RECIPE["epochs"], tol=0)
    model = make_pipeline(StandardScaler(), network.set_params(random_state=0))
    model.fit(np.concatenate(features[train]), words[train].repeat(1 + COPIES))
    return int((model.predict(features[test, 0]) != words[test]).sum())


paths = sorted(Path(sys.argv[1]).glob("*_*_*"))
words, speakers, _ = np.array([path.stem.split("_") for path in paths]).T
templates = np.array([versions(path) for path in paths])
folds = LeaveOneGroupOut().split(words, groups=speakers)
print(100 * sum(Parallel(n_jobs=-1)(delayed(mistakes)(templates, words, *fold) for fold in folds)) / len(words))
