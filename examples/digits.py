"""A winner-take-all network learns handwritten digits without labels. See docs/digits.md.

Usage: python examples/digits.py [PICTURE]

The images are the UCI Optical Recognition of Handwritten Digits data, as scikit-learn ships it.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import rhocalc

PIXELS, SIDE, PERIOD = 64, 10, 50
NEURONS = SIDE * SIDE
GAIN = 0.15  # spikes per ms for each of a pixel's 16 levels


def main(picture=None, seed=1):
    digits = load_digits()
    train, test, train_labels, test_labels = train_test_split(
        digits.data, digits.target, test_size=0.25, stratify=digits.target, random_state=0
    )
    model = rhocalc.load("winner_take_all", inputs=PIXELS, neurons=NEURONS, period=PERIOD)
    live = model.start(rng=seed, undo=False)
    intensity, winner = live.table("intensity", np.arange(PIXELS)), live.table("winner")

    def show(image):
        """Present an image for one period, and give the neuron that fired."""
        intensity.write(GAIN * image)
        live.advance(live.time + PERIOD)
        return int(winner.read().item())

    for image in train:  # the network sees no labels
        show(image)
    live.set("learning", 0)

    # Each neuron is named after the digit that it fires for most often. Then it meets new images.
    votes = np.zeros((NEURONS, 10))
    np.add.at(votes, ([show(image) for image in train], train_labels), 1)
    names = votes.argmax(axis=1)
    accuracy = np.mean(names[[show(image) for image in test]] == test_labels)
    print(f"{accuracy:.1%} of {len(test)} held-out images are classified correctly")

    if picture:
        weights = live.table("w", np.arange(NEURONS)[:, None], np.arange(PIXELS)).read()
        figure = Figure(figsize=(5, 5), layout="constrained")
        for ax, neuron in zip(figure.subplots(SIDE, SIDE).flat, np.argsort(names), strict=True):
            ax.imshow(weights[neuron].reshape(8, 8), cmap="gray_r")
            ax.set_axis_off()
        figure.savefig(picture, dpi=100)
    return accuracy


if __name__ == "__main__":
    main(*sys.argv[1:2])
