//! Prints the importance matrix of any Llama GGUF, for `benches/importance.py`.
//!
//! The arguments are the model and the ids of the tokens to run. Each line is a weight's name, and
//! then its columns' values.

use tendon_ggml::{Device, Heartbeat, Llama, Profile, Sequence};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().ok_or("give a model, and token ids")?;
    let tokens = arguments.map(|id| id.parse()).collect::<Result<Vec<u32>, _>>()?;
    let device = Device::open(1, Heartbeat(Box::new(|| {})))?.gathering_importance();
    let llama = Llama::load(path.as_ref(), &device)?;
    Sequence::new(llama, tokens.len(), 1, Profile::Fast)?.pass(&tokens, &[], true)?;
    for (name, values) in device.importance() {
        println!("{name} {values:?}");
    }
    Ok(())
}
