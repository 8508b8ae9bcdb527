"""Draws plain-vs-fair.png, on three dense clusters and a uniform background."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import fairspread as fs

rng = np.random.default_rng(0)
clusters = [((30, 35), 6, 1400), ((68, 62), 5, 900), ((72, 24), 4, 500)]
samples = [rng.normal(center, scale, (row_count, 2)) for center, scale, row_count in clusters]
X, k = np.concatenate([*samples, rng.uniform(0, 100, (200, 2))]), 12
selections = {"Plain farthest-first": fs.gmm(X, k), "fairspread.select": fs.select(X, k)}

figure = Figure(figsize=(9.6, 4.7), layout="constrained")
panels = figure.subplots(1, 2)
for ax, (name, selection) in zip(panels, selections.items(), strict=True):
    audit = fs.evaluate(X, selection)
    fs.plot_selection(X, selection, ax=ax, colorbar=ax is panels[-1])
    subtitle = f"diversity {audit.max_min:.1f}, alpha_max {audit.alpha_max:.2f}"
    ax.set_title(f"{name}\n{subtitle}", loc="left", fontsize="medium")
    ax.set(xticks=[], yticks=[])
panels[0].get_legend().remove()

path = Path(__file__).with_name("plain-vs-fair.png")
figure.savefig(path, dpi=110)
Image.open(path).convert("RGB").quantize(128).save(path, optimize=True)
