"""The state of the training loop, and keeping it across a kill."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from pipeline.formats import tensors
from pipeline.network.loss import Fit
from pipeline.training.learner import Snapshot
from pipeline.training.schedules import Schedule

CHECKPOINT_VERSION = 1
_KIND = "checkpoint"

History = list[dict[str, float]]


@dataclass
class LoopState:
    """`snapshots` holds the `accepted` weights to fall back on and, once there are any, the `best`."""

    schedule: Schedule
    snapshots: dict[str, Snapshot]
    step: int = 0
    seconds: float = 0.0
    since_check: Fit = field(default_factory=Fit)
    since_record: Fit = field(default_factory=Fit)
    history: History = field(default_factory=list)
    unsettled: int = 0
    is_finished: bool = False


def save_checkpoint(path: Path, state: LoopState, current: Snapshot) -> None:
    snapshots = state.snapshots | {"current": current}
    arrays = {f"{role}/{name}": array for role, snapshot in snapshots.items() for name, array in snapshot.items()}
    counters = {name: value for name, value in vars(state).items() if name != "snapshots"}
    tensors.write(path, _KIND, CHECKPOINT_VERSION, arrays, {"state": counters | {"schedule": asdict(state.schedule)}})


def load_checkpoint(path: Path, schedule_type: type[Schedule]) -> tuple[LoopState, Snapshot]:
    arrays, description = tensors.read(path, _KIND, CHECKPOINT_VERSION)
    snapshots: dict[str, Snapshot] = {}
    for key, array in arrays.items():
        role, name = key.split("/")
        snapshots.setdefault(role, {})[name] = array
    current = snapshots.pop("current")
    saved = description["state"]
    saved |= {name: Fit(*saved[name]) for name in ("since_check", "since_record")}
    saved["schedule"] = schedule_type(**saved["schedule"])
    return LoopState(snapshots=snapshots, **saved), current
