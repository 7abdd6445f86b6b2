"""One module for each thing that is recorded. `recording/events.rs` reads what they write."""

from .counters import Counters
from .epochs import Epochs
from .evaluations import Evaluations
from .fetches import Fetches
from .files import Files
from .layers import Layers
from .loads import Loads
from .passes import Passes
from .updates import Updates

# They are called in this order. `Passes` is first, since later events belong to the pass before.
LISTENERS = (
    Passes,
    Fetches,
    Updates,
    Loads,
    Counters,
    Evaluations,
    Epochs,
    Files,
    Layers,
)
