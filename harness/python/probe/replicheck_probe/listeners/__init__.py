"""One module for each thing that is recorded. `recording/events.rs` reads what they write."""

from .averages import Averages
from .buffers import Buffers
from .counters import Counters
from .damage import Damage
from .epochs import Epochs
from .evaluations import Evaluations
from .exchanges import Exchanges
from .extra_steps import ExtraSteps
from .fetches import Fetches
from .files import Files
from .kills import Kills
from .layers import Layers
from .loads import Loads
from .passes import Passes
from .precision import Precision
from .recomputation import Recomputation
from .saves import Saves
from .seeds import Seeds
from .statistics import Statistics
from .unoptimized import Unoptimized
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
    Averages,
    Damage,
    Exchanges,
    ExtraSteps,
    Precision,
    Recomputation,
    Seeds,
    Statistics,
    Unoptimized,
    Buffers,
    Files,
    Layers,
    Saves,
    Kills,
)
