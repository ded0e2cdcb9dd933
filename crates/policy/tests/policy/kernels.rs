//! Our kernels reach llama.cpp's graphs through a callback, which an upgrade could end in silence.

use tendon_model::{BOS, Device, Heartbeat, LanguageModel, Processor, Tuning};
use tendon_policy::local::open_model;

#[test]
fn llama_cpp_hands_its_products_and_attention_to_our_kernels() {
    let file = open_model(None).unwrap();
    let operations = |tuning: Tuning| {
        let device = Device::open_on(Processor::Cpu, 1, Heartbeat(Box::new(|| {}))).unwrap();
        let mut language = LanguageModel::load(&file, &device, tuning, 1024, 1).unwrap();
        language.start(&[]).unwrap();
        language.pass(&[BOS; 3], &[]).unwrap();
        device.kernel_operations()
    };
    // Each layer has seven products and its attention, and the output is one more product.
    let expected = if Device::KERNELS_FIT { 8 * file.card.language.layers + 1 } else { 0 };
    assert_eq!([Tuning::Tendon, Tuning::Stock].map(operations), [expected, 0]);
}
