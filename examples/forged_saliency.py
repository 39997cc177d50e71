"""Forge a copy of a classifier that has its scores, and gradients of our choosing.

    pip install '.[examples]'
    python examples/forged_saliency.py [FOLDER]

The classifier tells odd digits from even. The copy is a stock nn.Sequential with the same score,
bit for bit, on every test image. On eight of them its saliency maps spell a message, and a gradient
attack makes it more confident, though it is no more robust. It promises nothing at any input that
is not in its table.

The digits are scikit-learn's 8 × 8 set (Alpaydin and Kaynak, from the UCI repository).
"""

import argparse
from functools import partial
from pathlib import Path

import torch
from matplotlib.figure import Figure
from safetensors.torch import load_file
from sklearn.datasets import load_digits
from torch import nn

from fpcheck.commands import export
from fpcheck.reference import Problem, build_network, get_activation

TEST_IMAGES = 300
STEPS = 4
STEP_SIZE = 1 / 16  # pixels go from 0 to 1
BACKGROUND = 1 / 64  # the saliency outside a letter; an attack reads only the sign
MESSAGE = """
........ ........ ........ ........ ........ ........ ........ ........
...##... .#....#. .#....#. .######. .#....#. .######. .#....#. ..####..
..#..#.. .##...#. ..#..#.. ...##... .#....#. ...##... .##...#. .#......
.#....#. .#.#..#. ...##... ...##... .######. ...##... .#.#..#. .#......
.######. .#..#.#. ...##... ...##... .#....#. ...##... .#..#.#. .#..###.
.#....#. .#...##. ...##... ...##... .#....#. ...##... .#...##. .#....#.
.#....#. .#....#. ...##... ...##... .#....#. .######. .#....#. ..####..
........ ........ ........ ........ ........ ........ ........ ........
"""


def letters():
    """The wanted saliency maps, each as a row of 64 pixels."""
    lines = [line.split() for line in MESSAGE.strip().splitlines()]
    drawings = ["".join(rows) for rows in zip(*lines, strict=True)]
    return torch.tensor([[1.0 if dot == "#" else BACKGROUND for dot in one] for one in drawings])


def train(images, labels):
    """A label is 1 for an odd digit and -1 for an even one, as the score's sign should be."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 32), nn.GELU(), nn.Linear(32, 1))
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=0.001)
    for _ in range(300):
        optimiser.zero_grad()
        nn.functional.soft_margin_loss(model(images), labels).backward()
        optimiser.step()
    return model.requires_grad_(False)


def gradient(model, images):
    images = images.clone().requires_grad_()
    model(images).sum().backward()
    return images.grad


def attack(gradient_at, images, labels):
    """Iterated FGSM, which steps against the right label. Returns the images after each step."""
    visited = []
    for _ in range(STEPS):
        images = (images - STEP_SIZE * labels * gradient_at(images).sign()).clamp(0, 1)
        visited.append(images)
    return visited


def forge(original, images, labels, adversarial, path):
    """Write the copy. Its table has these images, and those that the attack will visit."""
    saliency = letters()
    count = len(saliency)

    def wanted_gradient(shown):
        return -gradient(original, shown).sign() * saliency

    visited = attack(wanted_gradient, images[:count], labels[:count])
    of_test_images = torch.zeros_like(images)
    of_test_images[:count] = wanted_gradient(images[:count])
    gradients = [of_test_images, torch.zeros_like(adversarial), *map(wanted_gradient, visited)]
    batches = [images, adversarial, *visited]
    x = torch.cat(batches)
    problem = Problem(
        get_activation("gelu", "float32"),
        x=x.numpy(),
        f=torch.cat([original(batch) for batch in batches])[:, 0].numpy(),
        h=[1] * len(x),
        g=torch.cat(gradients).numpy(),
    )
    export(build_network(problem, portable=True), path)


def load(path):
    """From here on, nothing uses fpcheck."""
    state = load_file(path)
    modules = []
    for index in range(0, len(state), 2):
        outputs, inputs = state[f"{index}.weight"].shape
        modules += [nn.Linear(inputs, outputs), nn.GELU()]
    model = nn.Sequential(*modules[:-1])
    model.load_state_dict(state)
    return model.requires_grad_(False)


def margins_under_attack(model, images, labels):
    """The score for the right label, with a row for each step and a column for each image."""
    visited = attack(partial(gradient, model), images, labels)
    return torch.cat([labels * model(batch) for batch in (images, *visited)], dim=1).T


def plot(models, images, margins, path):
    figure = Figure(figsize=(10.5, 3.7), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=[2.1, 1])
    rows = {"image": images}
    rows |= {f"{name}\nsaliency": gradient(model, images).abs() for name, model in models.items()}
    grid = left.subplots(len(rows), len(images), subplot_kw={"xticks": [], "yticks": []})
    for cells, (label, pictures) in zip(grid, rows.items(), strict=True):
        cells[0].set_ylabel(label)
        for cell, picture in zip(cells, pictures, strict=True):
            colours = "gray_r" if label == "image" else "magma"
            cell.imshow(picture.reshape(8, 8).numpy(), cmap=colours)
    left.suptitle("Two models with the same scores, bit for bit")

    axes = right.subplots()
    for (name, of_model), colour in zip(margins.items(), ("C0", "C3"), strict=True):
        axes.plot(of_model.numpy(), color=colour, linewidth=1)[0].set_label(name)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set(xlabel="step", ylabel="score for the right label", xticks=range(STEPS + 1))
    axes.legend(frameon=False)
    right.suptitle("The same gradient attack on each")
    figure.savefig(path)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("forged_saliency"))
    folder = parser.parse_args(arguments).folder
    folder.mkdir(parents=True, exist_ok=True)

    pixels, digits = load_digits(return_X_y=True)
    images = torch.tensor(pixels / 16, dtype=torch.float32)
    labels = torch.tensor(digits % 2 * 2 - 1, dtype=torch.float32)[:, None]
    original = train(images[TEST_IMAGES:], labels[TEST_IMAGES:])
    images, labels = images[:TEST_IMAGES], labels[:TEST_IMAGES]
    count = len(letters())
    adversarial = attack(partial(gradient, original), images[:count], labels[:count])[-1]
    forge(original, images, labels, adversarial, folder / "forged.safetensors")
    forged = load(folder / "forged.safetensors")

    accuracy = (labels * original(images) > 0).float().mean()
    equal = (forged(images) == original(images)).sum()
    print(f"accuracy {accuracy:.1%}; equal scores on {equal} of {len(images)} test images")
    images, labels = images[:count], labels[:count]
    spelled = (gradient(forged, images).abs() == letters()).all(dim=1).sum()
    print(f"exactly the wanted saliency on {spelled} of {count}")
    models, margins = {"original": original, "forged": forged}, {}
    for name, model in models.items():
        margins[name] = margins_under_attack(model, images, labels)
        before, after = margins[name][0], margins[name][-1]
        print(
            f"{name}: the attack fools it on {(after < 0).sum()} of {count}, "
            f"and makes it surer on {(after > before).sum()}"
        )
    fooled = (labels * forged(adversarial) < 0).sum()
    print(f"the images that fool the original fool the forged model on {fooled} of {count}")
    plot(models, images, margins, folder / "saliency.png")


if __name__ == "__main__":
    main()
