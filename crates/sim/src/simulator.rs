//! A scene as hardware for the runtime.

use std::rc::Rc;
use std::time::Duration;

use image::RgbImage;
use tendon_runtime::camera::Camera;
use tendon_runtime::{Hardware, Supervisors};

use crate::judge::Judge;
use crate::staging::FaultStage;
use crate::{Physics, PlannedFault, Scene, Simulation, World};

/// A limp arm at its table, on a virtual clock.
pub struct Simulator {
    /// The truth, for judges and tests.
    pub simulation: Simulation,
    scene: Scene,
    pub(crate) faults: Rc<FaultStage>,
}

impl Simulator {
    /// The faults planned for step zero are in it already.
    pub fn new(scene: Scene) -> Self {
        let mut world = World::new(scene.lay().0, Physics::default(), scene.seed);
        let (early, later): (Vec<PlannedFault>, _) =
            scene.faults.iter().partition(|planned| planned.is_early());
        early.iter().for_each(|planned| world.inject(planned.fault));
        let simulation = Simulation::new(world);
        Self { faults: Rc::new(FaultStage::new(simulation.clone(), later)), simulation, scene }
    }

    /// Its arm and camera, with its judge and its faults.
    pub fn hardware(&self) -> Hardware {
        let judge = Rc::new(Judge { simulation: self.simulation.clone(), parts: None.into() });
        Hardware {
            arm: Box::new(self.simulation.clone()),
            camera: Box::new(self.simulation.clone()),
            supervisors: Supervisors(vec![judge, self.faults.clone()]),
            scene: Some(self.scene.describe()),
        }
    }
}

/// It draws a frame only when asked.
impl Camera for Simulation {
    fn age(&self) -> Duration {
        let world = self.world();
        world.camera_frozen_at.map_or(Duration::ZERO, |since| world.now() - since)
    }

    fn request(&mut self) {}

    fn take(&mut self) -> Option<RgbImage> {
        let mut world = self.world();
        world.camera_frozen_at.is_none().then(|| world.photograph())
    }
}
