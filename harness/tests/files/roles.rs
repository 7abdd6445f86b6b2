//! A role that was guessed from a name chooses words, and never switches a check off.

use crate::support::*;

const MISLEADING: [&str; 6] = [
    "perceiver_resampler.latents",
    "upsampler.scale",
    "sampler.latents",
    "noise_scheduler.betas",
    "hyper_prior.scale",
    "random_features",
];

/// A checkpoint with a dictionary for each path, as `pickle.dump` writes NumPy's arrays.
fn nested(tensors: &[(&str, [f32; 2])]) -> Vec<u8> {
    let text = |text: &str| [&[0x8c, text.len() as u8], text.as_bytes()].concat();
    let mut pickle = b"\x80\x04}".to_vec();
    for (name, values) in tensors {
        let (outer, inner) = name.split_once('.').unwrap_or((name, "value"));
        pickle.extend([text(outer), b"}".to_vec(), text(inner)].concat());
        pickle.extend(b"cnumpy.core.numeric\n_frombuffer\n(C\x08");
        pickle.extend(bytemuck::cast_slice::<_, u8>(values));
        pickle.extend(b"cnumpy\ndtype\n\x8c\x02f4\x85RK\x03\x8c\x01<\x86bK\x02\x85\x8c\x01CtRss");
    }
    [pickle, b".".to_vec()].concat()
}

/// Calls `check` with each misleading name, and a writer of a flat or a nested file that has it.
fn each_layout(check: impl Fn(&str, &dyn Fn([f32; 2]) -> Vec<u8>)) {
    for name in MISLEADING {
        check(name, &|values| vectors(&[("model.fc.weight", &[1.0, 2.0]), (name, &values)]));
        let path = if name.contains('.') { name.into() } else { format!("{name}.value") };
        check(&path, &|values| nested(&[("model.fc.weight", [1.0, 2.0]), (name, values)]));
    }
}

#[test]
fn damage_is_found_under_any_name() {
    each_layout(|name, file| {
        let folder = Folder::new();
        folder.write("a", file([f32::NAN, 1.0]));
        folder.run("inspect a").differs_in(&[name]).lists("causes", &["non-finite"]);
    });
}

#[test]
fn replicas_are_compared_under_any_name() {
    each_layout(|name, file| {
        let folder = Folder::new();
        folder.write("rank0", file([1.0, 2.0])).write("rank1", file([1.0, 3.0]));
        folder.run("inspect rank*").differs_in(&[name]);
    });
}

#[test]
fn a_weight_is_never_left_out_as_training_state() {
    each_layout(|name, file| {
        let folder = Folder::new();
        folder.write("whole", file([1.0, 2.0]));
        folder.write("backbone", vectors(&[("fc.weight", &[1.0, 2.0])]));
        assert_eq!(folder.run("diff whole backbone").json["verdict"], "different", "{name}");
        folder.run("diff whole whole").is_equal_in(2);
    });
}

#[test]
fn a_logged_number_that_is_not_finite_is_named() {
    let folder = Folder::new();
    folder.write("a", vectors(&[("best_loss", &[f32::INFINITY]), ("fc.weight", &[1.0])]));
    folder.run("inspect a").passes().notes("do not count as damage: `best_loss`");
}

#[test]
fn a_nan_in_a_log_is_only_noted() {
    let model = [("model.fc.weight", [1.0, 2.0])];
    let with_list = |name: &str| {
        let items = [f64::NAN; 20].map(|value| [b"G", &value.to_be_bytes()[..]].concat()).concat();
        let pickle = nested(&model);
        [
            &pickle[..pickle.len() - 1],
            &[0x8c, name.len() as u8],
            name.as_bytes(),
            b"(",
            &items,
            b"ls.",
        ]
        .concat()
    };
    let folder = Folder::new();
    for file in [
        with_list("loss_history"),
        with_list("grad_norms"),
        with_list("model_loss"),
        nested(&[model[0], ("history.val", [1.0, f32::NAN])]),
        vectors(&[("fc.weight", &[1.0, 2.0]), ("train_losses", &[1.0, f32::NAN])]),
    ] {
        folder.write("a", file).run("inspect a").passes().notes("logged numbers");
    }
    folder.write("a", with_list("weights")).run("inspect a").fails_with("non-finite");
    for name in ["history_encoder.weight", "history_token"] {
        folder.write("a", vectors(&[("fc.weight", &[1.0, 2.0]), (name, &[1.0, f32::NAN])]));
        folder.run("inspect a").differs_in(&[name]);
    }
}
