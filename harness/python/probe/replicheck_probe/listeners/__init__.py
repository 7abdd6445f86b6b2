"""One module for each thing that is recorded. `recording/events.rs` reads what they write."""

from .alterations import Alterations
from .averages import Averages
from .buffers import Buffers
from .counters import Counters
from .damage import Damage
from .epochs import Epochs
from .evaluations import Evaluations
from .exact_steps import ExactSteps
from .exchanges import Exchanges
from .extra_steps import ExtraSteps
from .fetches import Fetches
from .files import Files
from .kills import Kills
from .layer_totals import LayerTotals
from .layers import Layers
from .loads import Loads
from .orders import Orders
from .parts import Parts
from .passes import Passes
from .plain_samples import PlainSamples
from .precision import Precision
from .recomputation import Recomputation
from .repairs import Repairs
from .saves import Saves
from .seeds import Seeds
from .split_effects import SplitEffects
from .statistics import Statistics
from .step_count import StepCount
from .steps import Steps
from .unoptimized import Unoptimized
from .updates import Updates
from .variables import Variables
from .worker_draws import WorkerDraws

# They are called in this order. What changes the state comes before anything is recorded.
# `Passes` is next, since later events belong to the pass before.
LISTENERS = (
    Repairs,
    Steps,
    SplitEffects,
    Passes,
    Fetches,
    Updates,
    Loads,
    Counters,
    Evaluations,
    Epochs,
    Alterations,
    Orders,
    WorkerDraws,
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
    Parts,
    LayerTotals,
    Saves,
    Kills,
    Variables,
    PlainSamples,
)

# A run for a snapshot spends its time on exact digests alone.
EXACT_LISTENERS = (StepCount, ExactSteps)
