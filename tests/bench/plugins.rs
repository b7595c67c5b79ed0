//! What installed plugins add to a start.

use std::time::Instant;

use clat_testkit::{Scenario, Script};

use crate::{ROUNDS, compare, median, scenario};

const PLUGINS: usize = 50;

pub(crate) fn start() {
    let (bare, full) = (scenario(), scenario());
    for number in 0..PLUGINS {
        // Each has two tools of its own, and so code of its own.
        let folder = full.component("market/packages/notebook");
        full.sh(&format!(
            "perl -pi -e 's/(read|edit)_notebook/$1_book{number:04}/g' {folder}/*.wasm"
        ));
        full.edit_json(&format!("{folder}/clat-plugin.json"), |manifest| {
            manifest["id"] = format!("p{number}").into()
        });
        full.install(&folder);
    }
    let to_first_request = |scenario: &Scenario| {
        let (clat, launched) = (scenario.exec(Script::new().done()), Instant::now());
        let request = clat.run().succeeded().requests.remove(0);
        (request.arrived - launched, request.body["tools"].as_array().unwrap().len())
    };
    let [(_, few), (_, many)] = [&bare, &full].map(to_first_request);
    assert_eq!(many - few, 2 * PLUGINS);
    let (without, with) =
        (0..ROUNDS).map(|_| (to_first_request(&bare).0, to_first_request(&full).0)).unzip();
    compare("launch to first request, with 50 plugins / with none", median(with), median(without));
}
