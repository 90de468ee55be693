"""An epoch of `classic` on a GPU beside an eager PyTorch loop: frames per second with batch making, and dev loss.

All start from the same weights and use the same batch size and rate. The peer runs at PyTorch's default precision
and with TF32, as we do. Our run in NumPy gives the loss to match.
"""

import argparse
import time
from collections.abc import Callable

import torch
import torch_peer
from workbench import save, store

from pipeline.base.arrays import HOST, Device, find_device
from pipeline.base.errors import SettingError
from pipeline.base.parallel import threads
from pipeline.network.mlp import Network
from pipeline.store.store import open_store
from pipeline.training.batches import Shuffler
from pipeline.training.learner import Learner, new_network
from pipeline.training.phone_classifier import Inputs, SpeechExamples
from pipeline.training.recipe import load_recipe
from pipeline.training.workers import Workers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cuda", help="cuda, cuda:N or torch-cpu")
parser.add_argument("--smoke", action="store_true", help="take a few steps on a little speech, and save nothing")
options = parser.parse_args()
try:
    device = find_device(options.device)
except SettingError as error:
    parser.error(str(error))
if device == HOST:
    parser.error("the peer needs a PyTorch device")

recipe = load_recipe("classic")
train, dev = open_store(store("train")), open_store(store("dev"))
if options.smoke:
    train, dev = train.sample(4_000), dev.sample(2_000)
front_end = Inputs.fit(train, recipe).trained
architecture = recipe.architecture(front_end.size, train.inventory.state_count)
rate = recipe.initial_rate(architecture)
peer_train, peer_dev = (torch_peer.Frames(part, front_end, device.of_torch) for part in (train, dev))
steps = len(peer_train.positions) // recipe.optimization.batch_size


def frames_per_second(step: Callable[[int], object]) -> int:
    """The first twentieth of the epoch warms up."""

    def clock_after(numbers: range) -> float:
        for number in numbers:
            step(number)
        if device.is_cuda:
            torch.cuda.synchronize()
        return time.perf_counter()

    timed = range(steps // 20 + 1, steps)
    began = clock_after(range(timed.start))
    return round(len(timed) * recipe.optimization.batch_size / (clock_after(timed) - began))


@torch.no_grad()
def as_module(network: Network) -> torch.nn.Sequential:
    module = torch_peer.mlp(list(recipe.network.hidden), torch.nn.Sigmoid).to(device.of_torch)
    for linear, parameters in zip(module[::2], network.on(device).parameters, strict=True):
        linear.weight[:], linear.bias[:] = parameters[:-1].T, parameters[-1]
    return module


def figures(speed: int, module: torch.nn.Module) -> dict[str, float]:
    torch.set_float32_matmul_precision("highest")
    return {"frames_per_second": speed, "dev_loss": round(torch_peer.loss_on(module, peer_dev), 4)}


def ours(place: Device) -> dict[str, float]:
    torch.set_float32_matmul_precision("high" if place.is_cuda else "highest")
    examples = SpeechExamples(train, front_end, recipe, place)
    shuffler = Shuffler(examples, recipe.optimization.batch_size, recipe.seed)
    with threads(1 if place.of_torch else None) as pool:
        learner = Learner(architecture, examples, recipe, pool, workers=Workers(place))
        speed = frames_per_second(lambda step: learner.step(shuffler.runs(step), rate=rate, step=step))
    return figures(speed, as_module(learner.network))


def pytorch(precision: str) -> dict[str, float]:
    torch.set_float32_matmul_precision(precision)
    torch.manual_seed(recipe.seed)
    network = new_network(architecture, recipe, SpeechExamples(train, front_end, recipe))
    module, batches = as_module(network), peer_train.shuffled(recipe.optimization.batch_size)
    optimizer = torch.optim.SGD(
        module.parameters(), lr=rate * recipe.optimization.batch_size
    )  # Its gradient is a mean.
    return figures(frames_per_second(lambda _: torch_peer.step(module, optimizer, next(batches))), module)


result = {
    "device": torch.cuda.get_device_name() if device.is_cuda else options.device,
    "phonepipe": ours(device),
    "pytorch": pytorch("highest"),
    "pytorch_tf32": pytorch("high"),
    "phonepipe_numpy": ours(HOST),
}
(print if options.smoke else save)("gpu", result)
