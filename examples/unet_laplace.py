"""Give every pixel of a small U-Net an interval, and time that on a 512 × 512 image.

The network sees noisy pictures of blobs. It predicts their height, which is measured well, and
their slope, which is measured poorly.

    python examples/unet_laplace.py [--out DIR]
"""

import time
import tracemalloc

import numpy as np
import pandas as pd
import torch
from _study import Study
from torch import nn

import posterity as po

CHANNELS = {"height": 0.05, "slope": 0.3}
"""The noise sd of each."""


def block(inputs, outputs):
    first, second = (nn.Conv2d(width, outputs, 3, padding=1) for width in (inputs, outputs))
    return nn.Sequential(first, nn.ReLU(), second, nn.ReLU())


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.bottom, self.up = block(1, 6), block(6, 12), block(18, 6)
        self.head = nn.Conv2d(6, 2, 1)

    def forward(self, images):
        fine = self.down(images)
        coarse = self.bottom(nn.functional.avg_pool2d(fine, 2))
        coarse = nn.functional.interpolate(coarse, scale_factor=2)
        return self.head(self.up(torch.cat([fine, coarse], 1)))


def pictures(count, rng, side=32):
    """Inputs (count, 1, side, side) and targets (count, 2, side, side)."""
    across, down = rng.uniform(0, side, (2, count, 4, 1, 1))
    pixels = np.arange(side)
    height = np.exp(-((pixels - across) ** 2 + (pixels[:, None] - down) ** 2) / 32).sum(axis=1)
    truth = np.stack([height, 8 * np.gradient(height, axis=2)], axis=1)
    noise_sd = np.reshape(list(CHANNELS.values()), (2, 1, 1))
    X, y = rng.normal(height[:, None], 0.2), rng.normal(truth, noise_sd)
    return torch.tensor(X).float(), torch.tensor(y).float()


def trained(X, y, steps=600):
    torch.manual_seed(0)
    network, noise_sd = UNet(), torch.tensor(list(CHANNELS.values()))[:, None, None]
    optimizer = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    for rows in torch.randint(len(X), (steps, 8)):
        optimizer.zero_grad()
        (((network(X[rows]) - y[rows]) / noise_sd) ** 2).mean().backward()
        optimizer.step()
        schedule.step()
    return network


def cpu_seconds(function):
    """The least of five runs."""
    times = []
    for _ in range(5):
        started = time.process_time()
        function()
        times.append(time.process_time() - started)
    return min(times)


def cost(network, post, image):
    with torch.no_grad():
        forward = cpu_seconds(lambda: network(image))
    ours = cpu_seconds(lambda: post.predict(image).std)
    tracemalloc.start()
    _ = post.predict(image).std
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"seconds": ours, "over a forward pass": ours / forward, "NumPy's peak (MB)": peak / 1e6}


def draw(study, image, y, mean, lower, upper):
    """One row for each channel. The interval is shown along the picture's middle line."""
    with study.figure("intervals", 2, 4, size=(11, 5.2), width_ratios=[1, 1, 1, 1.6]) as axes:
        for channel, (name, row) in enumerate(zip(CHANNELS, axes, strict=True)):
            scale = {"vmin": y[channel].min(), "vmax": y[channel].max()}
            row[0].imshow(image[0], cmap="gray")
            row[1].imshow(y[channel], **scale)
            row[2].imshow(mean[channel], **scale)
            titles = "input", f"measured {name}", f"predicted {name}"
            for panel, title in zip(row, titles, strict=False):
                panel.axhline(16, color="white", linestyle=":")
                panel.set(title=title, xticks=[], yticks=[])
            ends = lower[channel, 16], upper[channel, 16]
            row[3].fill_between(range(32), *ends, alpha=0.3, label="90% interval")
            row[3].plot(y[channel, 16], ".", color="black", label="measured")
            row[3].set(title=f"{name} along the dotted line", xlabel="pixel")
        axes[0, 3].legend()


def main():
    study, rng = Study("unet", __doc__.splitlines()[0]), np.random.default_rng(0)
    train, validation, (X, y) = (pictures(count, rng) for count in (128, 32, 64))
    network = trained(*train)

    post = po.laplace(network, *train, subset="last_layer", channel_axis=1, validation=validation)
    pred = post.predict(X)
    lower, upper = pred.unflatten(pred.interval(0.9))

    y = y.numpy()
    covered = ((lower <= y) & (y <= upper)).mean(axis=(0, 2, 3))
    table = {"true noise sd": CHANNELS.values(), "`noise_sd`": post.noise_sd, "covered": covered}
    formats = dict(zip(table, [".2f", ".3f", ".1%"], strict=True))
    study.table("coverage", pd.DataFrame(table, index=list(CHANNELS)), formats)
    draw(study, X[0], y[0], pred.unflatten(pred.mean)[0], lower[0], upper[0])
    costs = {
        f"{side} × {side}": cost(network, post, pictures(1, rng, side)[0]) for side in (128, 512)
    }
    frame = pd.DataFrame(costs).T
    study.table("cost", frame, dict(zip(frame, [".3f", ".1f", ".0f"], strict=True)))
    print(post.diagnose(X, y))


if __name__ == "__main__":
    main()
