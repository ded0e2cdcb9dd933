//! The computer: the USB adapter's driver, memory, and a Jetson's power mode.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use tendon_model::memory;

use super::Check;

/// The U2D2's USB vendor and product.
const ADAPTER: [(&str, &str); 2] = [("idVendor", "0403"), ("idProduct", "6014")];
/// Beyond the model's file: the key-value cache, graphs and the program.
const WORKING_BYTES: u64 = 1 << 30;

/// The file system that holds `/sys`, `/proc` and `/etc`.
pub struct Host(pub PathBuf);

impl Host {
    /// The one U2D2 that is plugged in.
    pub fn find_adapter(&self) -> anyhow::Result<PathBuf> {
        let ports =
            fs::read_dir(self.0.join("sys/bus/usb-serial/devices")).into_iter().flatten().flatten();
        let is_adapter = |port: &fs::DirEntry| {
            ADAPTER.iter().all(|(file, id)| {
                self.read(port.path().join("../..").join(file)).as_deref() == Some(id)
            })
        };
        let found: Vec<_> =
            ports.filter(is_adapter).map(|port| Path::new("/dev").join(port.file_name())).collect();
        match found.as_slice() {
            [port] => Ok(port.clone()),
            [] => {
                bail!("no U2D2 (USB 0403:6014) was found; plug it in, or name the port with --port")
            }
            several => {
                bail!("several adapters could be the arm's ({several:?}); name one with --port")
            }
        }
    }

    /// `None` for a port that has no such timer.
    pub fn check_latency(&self, port: &Path) -> Option<Check> {
        let device = fs::canonicalize(port).ok()?;
        let timer =
            Path::new("sys/bus/usb-serial/devices").join(device.file_name()?).join("latency_timer");
        let outcome = match self.read(&timer)?.as_str() {
            "0" | "1" => Ok("1 ms"),
            slow => Err(format!(
                "the latency timer is {slow} ms; run `echo 1 | sudo tee /{}`, and install the udev rule to keep it",
                timer.display()
            )),
        };
        Some(Check::new("usb_latency", outcome))
    }

    /// Whether a model file of `model_bytes` can run without swapping.
    pub fn check_memory(&self, model_bytes: u64) -> anyhow::Result<String> {
        let free =
            memory::available_under(&self.0).context("cannot read /proc/meminfo; mount /proc")?;
        let needed = model_bytes + WORKING_BYTES.min(model_bytes.saturating_mul(20));
        let [free, needed] = [free, needed].map(|bytes| bytes as f64 / 1e9);
        ensure!(
            free >= needed,
            "{free:.1} GB is free and the model needs about {needed:.1}; {}",
            memory::remedy(&self.0)
        );
        Ok(format!("{free:.1} GB free"))
    }

    /// Nothing, unless this is a Jetson.
    pub fn check_jetson(&self, has_cuda: bool) -> Vec<Check> {
        if !memory::is_jetson(&self.0) {
            return Vec::new();
        }
        let cuda = has_cuda.then_some("built with CUDA").ok_or(
            "this build would leave the Jetson's GPU idle; run `make deb` on the Jetson and install that",
        );
        vec![Check::new("cuda", cuda), Check::new("power_mode", self.power_mode())]
    }

    fn power_mode(&self) -> anyhow::Result<String> {
        let unreadable = "cannot read the power mode; check it with `sudo nvpmodel -q`";
        let config = self.read("etc/nvpmodel.conf").context(unreadable)?;
        let modes: Vec<(u32, &str)> = (config.lines())
            .filter_map(|line| {
                let (id, name) =
                    line.trim().strip_prefix("< POWER_MODEL ID=")?.split_once(" NAME=")?;
                Some((id.parse().ok()?, name.trim_end_matches(['>', ' '])))
            })
            .collect();
        let status = self.read("var/lib/nvpmodel/status").context(unreadable)?;
        let active = status
            .split_whitespace()
            .find_map(|word| word.strip_prefix("pmode:")?.parse::<u32>().ok());
        let (_, active) = modes.iter().find(|(id, _)| Some(*id) == active).context(unreadable)?;
        // Names are MAXN, or hold the watts, as in MODE_15W.
        let watts = |name: &str| {
            let number = name.split(|c: char| !c.is_ascii_digit()).find_map(|run| run.parse().ok());
            if name.contains("MAXN") { u32::MAX } else { number.unwrap_or(0) }
        };
        let (id, best) = modes.iter().max_by_key(|(_, name)| watts(name)).context(unreadable)?;
        ensure!(
            watts(active) == watts(best),
            "the power mode is {active}; run `sudo nvpmodel -m {id}` for {best}, then `sudo jetson_clocks`"
        );
        Ok((*active).to_owned())
    }

    fn read(&self, path: impl AsRef<Path>) -> Option<String> {
        Some(fs::read_to_string(self.0.join(path)).ok()?.trim().to_owned())
    }
}
