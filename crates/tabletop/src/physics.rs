//! Grasping, carrying, dropping and stacking.

use nalgebra::{Isometry3, Point3, Vector2, Vector3};

use crate::object::{Object, Shape, TABLE_HEIGHT};

const GRAVITY: f64 = 9.81;
const HALF_BLOCK: f64 = Shape::Block.radius();
/// The pads catch a block whose centre is this near the tool on each of the tool's axes: half the
/// block's side, so that the tool's centre line passes through it.
const GRASP_REACH: f64 = HALF_BLOCK;
/// Pads this near the block grip it. It covers the finger servo's resolution.
const GRIP_SLACK: f64 = 0.001;
/// Wider than [`GRIP_SLACK`], so that a trembling finger does not drop the block.
const RELEASE_SLACK: f64 = 0.002;
/// Heights that differ by less than this are touching.
const CONTACT: f64 = 0.001;

#[derive(Clone, Copy, Debug)]
enum Hand {
    Empty,
    /// A block lies between the pads, which have not closed on it.
    Around,
    Holding {
        block: usize,
        in_tool: Point3<f64>,
    },
}

#[derive(Clone, Copy, Debug, Default)]
struct History {
    fall_speed: f64,
    was_grasped: bool,
}

/// The objects, and how they stand to the gripper.
#[derive(Clone, Debug)]
pub(crate) struct World {
    pub objects: Vec<Object>,
    histories: Vec<History>,
    hand: Hand,
}

impl World {
    pub fn new(objects: Vec<Object>) -> Self {
        Self { histories: vec![History::default(); objects.len()], objects, hand: Hand::Empty }
    }

    pub fn held(&self) -> Option<usize> {
        match self.hand {
            Hand::Holding { block, .. } => Some(block),
            Hand::Empty | Hand::Around => None,
        }
    }

    pub fn blocks_fingers(&self) -> bool {
        !matches!(self.hand, Hand::Empty)
    }

    pub fn was_grasped(&self, block: usize) -> bool {
        self.histories[block].was_grasped
    }

    pub fn is_at_rest(&self, block: usize) -> bool {
        self.held() != Some(block) && self.histories[block].fall_speed == 0.0
    }

    /// The highest object under a block's centre, or `None` over the bare table.
    pub fn support(&self, block: usize) -> Option<usize> {
        let upper = &self.objects[block];
        self.others(block)
            .filter(|(_, lower)| {
                lower.distance_across(&upper.position) <= lower.shape.radius()
                    && (lower.shape != Shape::Block || lower.seat() <= upper.underside() + CONTACT)
            })
            .max_by(|(_, a), (_, b)| a.seat().total_cmp(&b.seat()))
            .map(|(index, _)| index)
    }

    /// Every object but this block and the held one.
    pub fn others(&self, block: usize) -> impl Iterator<Item = (usize, &Object)> {
        let held = self.held();
        self.objects.iter().enumerate().filter(move |&(i, _)| i != block && Some(i) != held)
    }

    pub fn advance(&mut self, base_from_tool: &Isometry3<f64>, half_gap: f64, dt: f64) {
        self.hand = match self.hand {
            Hand::Holding { block, in_tool } if half_gap <= HALF_BLOCK + RELEASE_SLACK => {
                self.carry(block, in_tool, base_from_tool)
            }
            _ => self.close_fingers(base_from_tool, half_gap),
        };
        for index in 0..self.objects.len() {
            if self.objects[index].shape == Shape::Block && self.held() != Some(index) {
                self.fall(index, dt);
            }
        }
    }

    fn close_fingers(&mut self, base_from_tool: &Isometry3<f64>, half_gap: f64) -> Hand {
        // Fingers that arrive already shut cannot get round a block.
        if !self.blocks_fingers() && half_gap < HALF_BLOCK + GRIP_SLACK {
            return Hand::Empty;
        }
        let between = (self.objects.iter().enumerate())
            .filter(|(_, object)| object.shape == Shape::Block)
            .map(|(i, block)| (i, base_from_tool.inverse_transform_point(&block.position.into())))
            .find(|(_, in_tool)| in_tool.coords.amax() <= GRASP_REACH);
        let Some((block, mut in_tool)) = between else { return Hand::Empty };

        let play = (half_gap - HALF_BLOCK).max(0.0);
        if in_tool.y.abs() > play {
            // The nearer pad slides the block towards the middle.
            in_tool.y = in_tool.y.clamp(-play, play);
            let pushed = base_from_tool * in_tool;
            let position = &mut self.objects[block].position;
            (position.x, position.y) = (pushed.x, pushed.y);
        }
        if play > GRIP_SLACK {
            return Hand::Around;
        }
        self.histories[block] = History { fall_speed: 0.0, was_grasped: true };
        Hand::Holding { block, in_tool: Point3::new(in_tool.x, 0.0, in_tool.z) }
    }

    fn carry(&mut self, block: usize, in_tool: Point3<f64>, tool: &Isometry3<f64>) -> Hand {
        let mut position = tool * in_tool;
        // Pressed onto a surface, the block slips up between the pads.
        position.z = position.z.max(self.resting_height(block));
        let pad_axis = tool * Vector3::y();
        self.objects[block].position = position.coords;
        self.objects[block].yaw = (-pad_axis.x).atan2(pad_axis.y);
        Hand::Holding { block, in_tool: tool.inverse_transform_point(&position) }
    }

    fn resting_height(&self, block: usize) -> f64 {
        self.support(block).map_or(TABLE_HEIGHT, |lower| self.objects[lower].seat()) + HALF_BLOCK
    }

    fn fall(&mut self, block: usize, dt: f64) {
        let floor = self.resting_height(block);
        let speed = self.histories[block].fall_speed + GRAVITY * dt;
        let height = (self.objects[block].position.z - speed * dt).max(floor);
        let was_moving = self.objects[block].position.z != height;
        self.objects[block].position.z = height;
        self.histories[block].fall_speed = if height > floor { speed } else { 0.0 };
        if was_moving {
            self.slide_clear(block);
        }
    }

    /// Moves a falling block off any edge or rim that it has come down on.
    fn slide_clear(&mut self, block: usize) {
        let falling = &self.objects[block];
        let mut centre = falling.position.xy();
        for (_, other) in self.others(block) {
            let overlap = HALF_BLOCK + other.shape.height() / 2.0
                - (other.position.z - falling.position.z).abs();
            if overlap <= CONTACT {
                continue;
            }
            let offset = centre - other.position.xy();
            let radius = other.shape.radius();
            let distance = if other.shape != Shape::Block && offset.norm() <= radius {
                offset.norm().min(radius - 1.5 * HALF_BLOCK)
            } else {
                offset.norm().max(radius + 1.2 * HALF_BLOCK)
            };
            let direction = offset.try_normalize(1e-9).unwrap_or_else(Vector2::x);
            centre = other.position.xy() + direction * distance;
        }
        let position = &mut self.objects[block].position;
        (position.x, position.y) = (centre.x, centre.y);
    }
}
