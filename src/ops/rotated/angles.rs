//! What the angle of a rotated box means.

/// The unit of an angle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AngleUnit {
    /// A full turn is 360.
    Degrees,
    /// A full turn is 2π.
    Radians,
}

/// The way that a positive angle turns a box, as seen on a screen with y pointing down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AngleDirection {
    /// From x towards y: the box's width lies along (cos θ, sin θ). ultralytics' oriented boxes
    /// turn this way, in radians.
    Clockwise,
    /// From y towards x: the box's width lies along (cos θ, −sin θ). torchvision's boxes turn this
    /// way, in degrees.
    Counterclockwise,
}

/// How to read the angle of a rotated box. Libraries and data sets differ, so there is no default.
///
/// Any finite angle is valid, and a large one is as exact as a small one. In degrees, right angles
/// are exact, so (w, h, θ) and (h, w, θ + 90) are the same box.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Angles {
    unit: AngleUnit,
    direction: AngleDirection,
}

impl Angles {
    /// Angles in this unit, which grow in this direction.
    pub const fn new(unit: AngleUnit, direction: AngleDirection) -> Self {
        Self { unit, direction }
    }

    /// Their unit.
    pub const fn unit(self) -> AngleUnit {
        self.unit
    }

    /// The direction in which they grow.
    pub const fn direction(self) -> AngleDirection {
        self.direction
    }

    /// The θ for which a box of this `angle` has its width along (cos θ, sin θ), as for drawing it.
    pub fn to_clockwise_radians(self, angle: impl Into<f64>) -> f64 {
        let radians = match self.unit {
            AngleUnit::Degrees => angle.into().to_radians(),
            AngleUnit::Radians => angle.into(),
        };
        match self.direction {
            AngleDirection::Clockwise => radians,
            AngleDirection::Counterclockwise => -radians,
        }
    }

    /// The `angles` of `shaders/rotated/turn.wgsl`.
    pub(crate) fn code(self) -> u32 {
        u32::from(self.unit == AngleUnit::Radians)
            | u32::from(self.direction == AngleDirection::Counterclockwise) << 1
    }
}
