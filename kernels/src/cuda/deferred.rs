//! Small work waits until a result of it is needed, and then runs together with work of its kind.
//!
//! An optimizer step over many tensors so becomes one launch, and all that is ready to go from one
//! GPU to another becomes one copy. Tensors never change, so the order of the work changes no bit.
//!
//! An error in such work, such as a lack of memory, is reported by the layer that needs the result.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use super::arguments::Address;
use super::elementwise::{self, Function};
use super::memory::{Buffer, Place};
use super::{Gpu, peers};
use crate::device::View;
use crate::{Result, Update};

/// The maximum number of tasks that wait on one GPU, and of input elements that they keep from
/// being freed.
const MAX_TASKS: usize = 256;
const MAX_ELEMENTS: usize = 1 << 26;

/// A tensor of this many elements goes to another GPU alone: packing it would cost more than a copy.
const MIN_COPIED_ALONE: usize = 1 << 22;

/// Held while tasks run, so that no two threads run the same one.
static RUNNING: Mutex<()> = Mutex::new(());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A tensor's elements on a GPU, or the task that will compute them.
pub struct Value {
    queue: Arc<Queue>,
    state: Mutex<State>,
}

enum State {
    /// Only its outputs own a task, so a task whose outputs are all dropped never runs.
    Waiting(Arc<Task>),
    Ready(Place),
}

impl Value {
    pub fn ready(queue: &Queue, buffer: Buffer) -> Arc<Self> {
        Arc::new(Self { queue: queue.shared(), state: Mutex::new(State::Ready(buffer.into())) })
    }
}

/// Some elements of a [`Value`].
#[derive(Clone)]
pub struct Part {
    value: Arc<Value>,
    range: Range<usize>,
}

impl Part {
    pub fn of(views: &[View]) -> Result<Vec<Self>> {
        let part = |view: &View| {
            Ok(Self { value: view.memory::<Arc<Value>>()?.clone(), range: view.range.clone() })
        };
        views.iter().map(part).collect()
    }

    fn task(&self) -> Option<Arc<Task>> {
        match &*lock(&self.value.state) {
            State::Waiting(task) => Some(task.clone()),
            State::Ready(_) => None,
        }
    }

    /// Its address and length, once its task has run.
    fn place(&self) -> (Place, usize) {
        match &*lock(&self.value.state) {
            State::Ready(place) => (place.add(self.range.start), self.range.len()),
            State::Waiting(_) => unreachable!("a task runs before its outputs are used"),
        }
    }

    fn is_on(&self, queue: &Queue) -> bool {
        std::ptr::eq(&*self.value.queue, queue)
    }
}

/// Each part's address and length, after the work that it needs has been started.
pub fn places(parts: &[Part]) -> Result<Vec<(Place, usize)>> {
    if parts.iter().any(|part| part.task().is_some()) {
        let _running = lock(&RUNNING);
        compute(parts)?;
    }
    Ok(parts.iter().map(Part::place).collect())
}

/// The inputs of all the tasks come first, so that as many tasks as possible can run together.
fn compute(parts: &[Part]) -> Result<()> {
    let mut tasks: Vec<Arc<Task>> = parts.iter().filter_map(Part::task).collect();
    if tasks.is_empty() {
        return Ok(());
    }
    let mut seen = std::collections::HashSet::new();
    tasks.retain(|task| seen.insert(Arc::as_ptr(task)));
    compute(&Vec::from_iter(tasks.into_iter().flat_map(|task| task.inputs.clone())))?;
    for part in parts {
        if let Some(task) = part.task() {
            part.value.queue.run_with_others(task)?;
        }
    }
    Ok(())
}

/// What a task does with its inputs.
#[derive(Clone, Copy)]
pub enum Work {
    Map(Function),
    Update(Update),
    /// Copies its input from another GPU.
    Fetch,
    /// Copies its inputs end to end.
    Concat,
}

pub struct Task {
    work: Work,
    inputs: Vec<Part>,
    outputs: OnceLock<Vec<Weak<Value>>>,
}

impl Task {
    fn elements(&self) -> usize {
        self.inputs.iter().map(|input| input.range.len()).sum()
    }

    /// An output that has not been dropped. Computing one computes them all.
    fn output(&self) -> Option<Part> {
        let value = self.outputs.get()?.iter().find_map(Weak::upgrade)?;
        Some(Part { value, range: 0..0 })
    }

    fn can_run_with(&self, other: &Self) -> bool {
        match (self.work, other.work) {
            (Work::Map(_), Work::Map(_)) | (Work::Update(_), Work::Update(_)) => true,
            (Work::Fetch, Work::Fetch) => {
                self.inputs[0].is_on(&other.inputs[0].value.queue)
                    && self.elements().max(other.elements()) < MIN_COPIED_ALONE
            }
            _ => false,
        }
    }

    fn can_run(&self) -> bool {
        self.inputs.iter().all(|input| input.task().is_none())
    }
}

/// A GPU, and the tasks that wait to run on it.
pub struct Queue {
    pub gpu: Gpu,
    /// Oldest first.
    waiting: Mutex<Vec<Weak<Task>>>,
    this: Weak<Queue>,
}

impl Queue {
    pub fn new(gpu: Gpu) -> Arc<Self> {
        Arc::new_cyclic(|this| Self { gpu, waiting: Mutex::default(), this: this.clone() })
    }

    fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("a queue that is in use is alive")
    }

    /// The `outputs` of work that is left for later.
    pub(super) fn defer(
        &self,
        work: Work,
        inputs: Vec<Part>,
        outputs: usize,
    ) -> Result<Vec<Arc<Value>>> {
        let task = Arc::new(Task { work, inputs, outputs: OnceLock::new() });
        let value = |_| {
            Arc::new(Value {
                queue: self.shared(),
                state: Mutex::new(State::Waiting(task.clone())),
            })
        };
        let values: Vec<Arc<Value>> = (0..outputs).map(value).collect();
        task.outputs.get_or_init(|| values.iter().map(Arc::downgrade).collect());
        let all: Vec<Arc<Task>> = {
            let mut waiting = lock(&self.waiting);
            waiting.retain(|task| task.strong_count() > 0);
            waiting.push(Arc::downgrade(&task));
            waiting.iter().filter_map(Weak::upgrade).collect()
        };
        let elements: usize = all.iter().map(|task| task.elements()).sum();
        if all.len() > MAX_TASKS || elements > MAX_ELEMENTS {
            places(&Vec::from_iter(all.into_iter().filter_map(|task| task.output())))?;
        }
        Ok(values)
    }

    /// The parts end to end on this GPU.
    pub(super) fn concat_parts(&self, mut parts: Vec<Part>) -> Result<Arc<Value>> {
        let count = parts.len();
        for part in parts.iter_mut().filter(|part| !part.is_on(self)) {
            let value = self.defer(Work::Fetch, vec![part.clone()], 1)?.remove(0);
            if count == 1 {
                return Ok(value);
            }
            *part = Part { value, range: 0..part.range.len() };
        }
        if parts.iter().any(|part| part.task().is_some()) {
            return Ok(self.defer(Work::Concat, parts, 1)?.remove(0));
        }
        Ok(Value::ready(self, Buffer::concat(&self.gpu.context, &places(&parts)?)?))
    }

    /// Runs a task whose inputs are ready, and every other that can share its launch or its copy.
    fn run_with_others(&self, task: Arc<Task>) -> Result<()> {
        let mut tasks = vec![task];
        lock(&self.waiting).retain(|other| match other.upgrade() {
            Some(other) if Arc::ptr_eq(&other, &tasks[0]) => false,
            Some(other) if other.can_run_with(&tasks[0]) && other.can_run() => {
                tasks.push(other);
                false
            }
            other => other.is_some(),
        });
        let inputs = || Vec::from_iter(tasks.iter().flat_map(|task| &task.inputs).map(Part::place));
        let results = match tasks[0].work {
            Work::Map(_) | Work::Update(_) => self.run_elementwise(&tasks)?,
            Work::Fetch => peers::fetch(&self.gpu, &tasks[0].inputs[0].value.queue.gpu, &inputs())?,
            Work::Concat => vec![Buffer::concat(&self.gpu.context, &inputs())?.into()],
        };
        let outputs = tasks.iter().filter_map(|task| task.outputs.get()).flatten();
        for (output, place) in outputs.zip(results) {
            if let Some(output) = output.upgrade() {
                *lock(&output.state) = State::Ready(place);
            }
        }
        Ok(())
    }

    /// The outputs of all the tasks, in their order.
    fn run_elementwise(&self, tasks: &[Arc<Task>]) -> Result<Vec<Place>> {
        let (mut results, mut maps, mut updates) = (Vec::new(), Vec::new(), Vec::new());
        for task in tasks {
            let (len, first) = (task.inputs[0].range.len(), results.len());
            for _ in task.outputs.get().into_iter().flatten() {
                results.push(Place::from(self.gpu.allocate(len)?));
            }
            let inputs = Vec::from_iter(task.inputs.iter().map(|input| input.place().0.address()));
            let outputs: Vec<Address> = results[first..].iter().map(Place::address).collect();
            match task.work {
                Work::Map(function) => maps.push((len, function.job(&inputs, outputs[0]))),
                Work::Update(update) => {
                    updates.push((len, elementwise::update_job(update, &inputs, &outputs)));
                }
                Work::Fetch | Work::Concat => {
                    unreachable!("a copy never shares a launch with a kernel")
                }
            }
        }
        self.gpu.launch_jobs("map", &maps)?;
        self.gpu.launch_jobs("update", &updates)?;
        Ok(results)
    }
}
