//! Opens the device that a model runs on.

use std::{sync::Arc, thread};

use tendon_model::{Device, Heartbeat, ModelError, ModelFile, Processor};

use crate::LocalOptions;

/// Below this width an operation is over before a second thread has woken.
const THREADED_WIDTH: usize = 512;

/// With fewer cores than this, giving one up would slow each answer by half or more.
const CORES_TO_SPARE_ONE: usize = 4;

/// Called, from any thread, whenever some work is finished.
pub type Beat = Arc<dyn Fn() + Send + Sync>;

/// The servos' bytes and the camera's frames pass through threads of ordinary priority. Those wait
/// for milliseconds on a busy core, however nice its occupant, and not at all on an idle one.
fn usual_threads(cores: usize, model_width: usize, beside_arm: bool) -> usize {
    if model_width < THREADED_WIDTH {
        return 1;
    }
    cores - usize::from(beside_arm && cores >= CORES_TO_SPARE_ONE)
}

/// The chosen device, with as many threads as suit this model.
pub fn open_device(
    file: &ModelFile,
    options: &LocalOptions,
    beat: Beat,
) -> Result<Device, ModelError> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let useful = usual_threads(cores, file.card.language.width, options.beside_arm);
    let threads = options.threads.unwrap_or(useful).clamp(1, cores);
    Ok(Device::open(threads, Heartbeat(Box::new(move || beat())))?)
}

/// For a process that does nothing else, and that nobody watches.
pub fn open_with_all_cores(processor: Processor) -> Result<Device, ModelError> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    Ok(Device::open_on(processor, cores, Heartbeat(Box::new(|| {})))?)
}

#[cfg(test)]
mod tests {
    use super::usual_threads;

    #[test]
    fn a_core_is_left_for_the_arm_where_there_are_enough() {
        assert_eq!(
            [1, 2, 3, 4, 12].map(|cores| usual_threads(cores, 4096, true)),
            [1, 2, 3, 3, 11]
        );
        assert_eq!(usual_threads(12, 4096, false), 12);
        assert_eq!(usual_threads(12, 128, false), 1);
    }
}
