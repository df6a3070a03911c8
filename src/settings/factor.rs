//! The classes and factors that make up a priority.

use crate::model::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Res,
    Cred,
    Fairshare,
    History,
}

impl Class {
    pub const ALL: [Class; 4] = [Class::Res, Class::Cred, Class::Fairshare, Class::History];

    pub fn name(self) -> &'static str {
        ["res", "cred", "fairshare", "history"][self as usize]
    }
}

macro_rules! factors {
    ($($class:ident { $($factor:ident $name:literal),* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Factor { $($($factor),*),* }

        impl Class {
            #[inline(always)]
            pub fn factors(self) -> impl Iterator<Item = Factor> {
                let factors: &[Factor] = match self { $(Class::$class => &[$(Factor::$factor),*]),* };
                factors.iter().copied()
            }
        }

        impl Factor {
            pub const ALL: &[Factor] = &[$($(Factor::$factor),*),*];

            pub fn name(self) -> &'static str {
                match self { $($(Factor::$factor => $name),*),* }
            }

            pub fn class(self) -> Class {
                match self { $($(Factor::$factor)|* => Class::$class),* }
            }
        }
    };
}

factors! {
    Res { Nodes "nodes", Procs "procs", Mem "mem", Walltime "walltime", Disk "disk", Width "width", Breadth "breadth" }
    Cred { User "user", Group "group", Class "class", Account "account", Qos "qos" }
    Fairshare { FsUser "fsuser", FsGroup "fsgroup", FsClass "fsclass", FsAccount "fsaccount", FsTree "fstree" }
    History { QueueTime "queuetime", Bypass "bypass", XFactor "xfactor", Urgency "urgency", Neglect "neglect" }
}

impl Factor {
    /// The factor whose value is the priority given to a credential of this kind.
    pub fn priority_of(kind: Kind) -> Factor {
        [Factor::User, Factor::Group, Factor::Class, Factor::Account][kind as usize]
    }

    /// The factor whose value is such a credential's target share less its used share.
    pub fn share_of(kind: Kind) -> Factor {
        [Factor::FsUser, Factor::FsGroup, Factor::FsClass, Factor::FsAccount][kind as usize]
    }
}

/// The weight of a class or factor, and the bound on its value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weight {
    pub weight: f64,
    /// Infinite when there is none.
    pub cap: f64,
}

impl Weight {
    pub const ZERO: Weight = Weight { weight: 0.0, cap: f64::INFINITY };

    pub fn apply(&self, value: f64) -> f64 {
        self.weight * if value > self.cap { self.cap } else { value }
    }
}
