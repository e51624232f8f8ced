//! Which of this machine's ports to use.

use weft_mad::PortGuid;

use crate::{PortError, PortIdentity};

/// The default takes the first InfiniBand port that may run an SM, and prefers one whose link is up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector {
    pub device: Option<String>,
    pub port: Option<u8>,
    pub guid: Option<PortGuid>,
}

#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub identity: PortIdentity,
    pub infiniband: bool,
    pub link_up: bool,
    pub sm_disabled: bool,
    /// A container sees all of its machine's adapters in sysfs, and the device files only of those that it was given.
    pub has_device_file: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Choice {
    pub management: PortIdentity,
    /// Some adapters show one port twice: on a device with queue pair 0, and on one with queue pair 1 and
    /// IsSMdisabled.
    pub general_services: Option<PortIdentity>,
}

impl Selector {
    fn matches(&self, port: &PortIdentity) -> bool {
        self.device.as_ref().is_none_or(|device| *device == port.device)
            && self.port.is_none_or(|number| number == port.number.0)
            && self.guid.is_none_or(|guid| guid == port.guid)
    }

    pub(super) fn choose(&self, ports: &[Candidate]) -> Result<Choice, PortError> {
        let twin = |port: &Candidate| {
            ports.iter().find(|other| {
                other.infiniband
                    && other.identity.guid == port.identity.guid
                    && other.sm_disabled != port.sm_disabled
            })
        };
        let best = ports
            .iter()
            .filter(|port| self.matches(&port.identity))
            .min_by_key(|port| {
                (
                    !port.has_device_file,
                    !port.infiniband,
                    port.sm_disabled && twin(port).is_none(),
                    !port.link_up,
                )
            })
            .ok_or_else(|| no_match(ports))?;
        let port = best.identity.to_string();
        if !best.infiniband {
            return Err(PortError::Unusable(format!(
                "{port} runs Ethernet, which needs no subnet manager; choose an InfiniBand port, or change this \
                 one's link type"
            )));
        }
        let (management, general_services) = match (best.sm_disabled, twin(best)) {
            (true, None) => return Err(PortError::SmDisabled { port }),
            (true, Some(twin)) => (twin, Some(best)),
            (false, twin) => (best, twin),
        };
        Ok(Choice {
            management: management.identity.clone(),
            general_services: general_services.map(|port| port.identity.clone()),
        })
    }
}

fn no_match(ports: &[Candidate]) -> PortError {
    let present: Vec<_> = ports.iter().map(|port| port.identity.to_string()).collect();
    PortError::Unusable(if present.is_empty() {
        "this machine shows no InfiniBand adapter in /sys/class/infiniband; load its driver, or try Weft with \
         --simulate tree-648"
            .to_owned()
    } else {
        format!("no port has the device, number and GUID asked for; choose one of {}", present.join(", "))
    })
}

#[cfg(test)]
mod tests {
    use weft_mad::PortNumber;

    use super::*;

    fn port(device: &str, number: u8, guid: u64) -> Candidate {
        let identity =
            PortIdentity { device: device.to_owned(), number: PortNumber(number), guid: PortGuid(guid) };
        Candidate { identity, infiniband: true, link_up: true, sm_disabled: false, has_device_file: true }
    }

    #[test]
    fn in_a_container_the_adapter_that_it_was_given_comes_first() {
        let ports = [
            Candidate { has_device_file: false, ..port("mlx5_0", 1, 1) },
            Candidate { link_up: false, ..port("mlx5_1", 1, 2) },
        ];
        assert_eq!(Selector::default().choose(&ports).unwrap().management.device, "mlx5_1");
    }

    fn machine() -> Vec<Candidate> {
        vec![
            Candidate { infiniband: false, ..port("mlx5_0", 1, 1) },
            Candidate { sm_disabled: true, ..port("mlx5_1", 1, 2) },
            Candidate { link_up: false, ..port("mlx5_2", 1, 3) },
            port("mlx5_2", 2, 4),
            port("mlx5_3", 1, 5),
        ]
    }

    fn chosen(device: Option<&str>, port: Option<u8>, guid: Option<u64>) -> Result<u64, String> {
        let selector = Selector { device: device.map(str::to_owned), port, guid: guid.map(PortGuid) };
        selector.choose(&machine()).map(|choice| choice.management.guid.0).map_err(|error| error.to_string())
    }

    #[test]
    fn the_default_is_the_first_port_that_can_work() {
        assert_eq!(chosen(None, None, None), Ok(4));
        assert_eq!(Selector::default().choose(&machine()[..3]).unwrap().management.guid, PortGuid(3));
    }

    #[test]
    fn a_port_is_chosen_by_device_number_or_guid_even_if_its_link_is_down() {
        assert_eq!(chosen(Some("mlx5_3"), None, None), Ok(5));
        assert_eq!(chosen(Some("mlx5_2"), Some(1), None), Ok(3));
        assert_eq!(chosen(None, None, Some(3)), Ok(3));
    }

    #[test]
    fn each_unusable_choice_names_its_cause() {
        assert!(chosen(Some("mlx5_0"), None, None).unwrap_err().contains("runs Ethernet"));
        assert!(chosen(None, None, Some(2)).unwrap_err().contains("IsSMdisabled"));
        assert!(
            chosen(Some("mlx5_3"), Some(2), None).unwrap_err().contains("mlx5_2 port 2 (0x0000000000000004)")
        );
        assert!(Selector::default().choose(&[]).unwrap_err().to_string().contains("no InfiniBand adapter"));
    }

    #[test]
    fn a_port_that_is_split_over_two_devices_is_found_by_either_name() {
        let ports = [Candidate { sm_disabled: true, ..port("mlx5_0", 1, 7) }, port("smi0", 1, 7)];
        for device in [None, Some("mlx5_0"), Some("smi0")] {
            let choice =
                Selector { device: device.map(str::to_owned), ..Selector::default() }.choose(&ports).unwrap();
            assert_eq!(choice.management.device, "smi0");
            assert_eq!(choice.general_services.unwrap().device, "mlx5_0");
        }
    }
}
