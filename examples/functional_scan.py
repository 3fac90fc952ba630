"""Writes iq.npy, a stand-in for a functional scan: a minute of beamformed IQ at 50 frames/s, which
keeps the file small. Blood lies 40 dB under the tissue, and a stimulus raises its volume by up to a
half around x = 1.2 mm, z = 2 mm."""

import numpy as np
from scipy import stats

rng = np.random.default_rng(0)
x, z = np.meshgrid(np.linspace(-2.4, 2.4, 49), np.linspace(1, 4, 31))  # mm
vessels = 0.15 + np.cos(3.5 * x + 0.5 * np.sin(1.5 * z)) ** 8 * np.exp(-z / 4)
active = np.exp(-((x - 1.2) ** 2 + (z - 2) ** 2) / 0.3)

second = np.arange(60)
stimulus = ((second >= 10) & (second < 20)) | ((second >= 35) & (second < 45))
response = np.convolve(stimulus, stats.gamma.pdf(second, 3, scale=0.8))[:60]

speckle = rng.normal(size=(3001, *x.shape, 2)) @ [1, 1j]
volume = vessels * (1 + 0.5 * np.repeat(response, 50)[:, None, None] * active)
np.save("iq.npy", (100 * speckle[0] + np.sqrt(volume) * speckle[1:]).astype("complex64"))
