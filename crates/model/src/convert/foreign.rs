//! Recognises checkpoints that look like OpenVLA's, but would not run as they were trained.

use std::path::Path;

use super::{ConvertError, checkpoint::Checkpoint};

const ADAPTER: &str = "it is a LoRA adapter, which must be merged into its base model first; \
    use PEFT's merge_and_unload(), and convert the folder that save_pretrained() then writes";
/// What OpenVLA-OFT saves beside the merged weights, as `PART--STEP_checkpoint.pt`.
const OFT_PARTS: [&str; 4] =
    ["action_head", "proprio_projector", "noisy_action_projector", "vision_backbone"];
const PARTS: [&str; 3] = ["vision_backbone.", "projector.", "language_model."];

/// Judges a checkpoint by the names of its files, so before any is downloaded.
pub fn check_files(source: &Path, names: &[String]) -> Result<(), ConvertError> {
    let find = |wanted: &dyn Fn(&str) -> bool| names.iter().find(|name| wanted(name));
    let is_oft_part =
        |name: &str| name.ends_with(".pt") && OFT_PARTS.iter().any(|part| name.starts_with(part));
    let is_pickle = |name: &str| {
        name == "checkpoints" || [".pt", ".pth", ".bin"].iter().any(|end| name.ends_with(end))
    };
    let problem = if let Some(part) = find(&is_oft_part) {
        format!(
            "it is an OpenVLA-OFT checkpoint, and Tendon does not run its extra parts, such as \
             {part}; run it on a server of its own, and give that as --policy"
        )
    } else if find(&|name| name == "adapter_config.json").is_some() {
        ADAPTER.into()
    } else if let Some(pickle) = find(&is_pickle)
        && find(&|name| name.ends_with(".safetensors") && !name.contains("_head.")).is_none()
    {
        format!(
            "its weights are in PyTorch's own format ({pickle}); export them as safetensors, with \
             save_pretrained() or OpenVLA's convert_openvla_weights_to_hf.py"
        )
    } else {
        return Ok(());
    };
    Err(ConvertError::invalid(source, problem))
}

/// Refuses weights that conversion would leave out, though training used them.
pub fn check_tensors(source: &Path, checkpoint: &Checkpoint) -> Result<(), ConvertError> {
    if checkpoint.names().any(|name| name.contains("lora_")) {
        return Err(ConvertError::invalid(source, ADAPTER));
    }
    let is_unknown = |name: &&str| {
        !PARTS.iter().any(|part| name.starts_with(part))
            || (name.starts_with("language_model.") && name.ends_with(".bias"))
    };
    checkpoint.names().filter(is_unknown).min().map_or(Ok(()), |name| {
        let problem = format!(
            "it has the tensor {name}, which is no part of Emma-X or OpenVLA, so it would not \
             run as it was trained; run it on a server of its own, and give that as --policy"
        );
        Err(ConvertError::invalid(source, problem))
    })
}
