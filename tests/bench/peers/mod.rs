//! CLAT beside other agents, on the same scripted work.
//!
//! `PEERS` lists the npm prefixes that hold them, and `OTHER_CLAT` names another build to set beside this one.

mod agents;
mod namespaces;
mod trial;

use agents::Agent;
use trial::{Figures, MEASURES};

const ROUNDS: usize = 9;

pub(crate) fn all() {
    let agents = Agent::installed();
    if agents.len() == 1 {
        return println!("NOT RUN: set PEERS or OTHER_CLAT, to compare CLAT with other agents.");
    }
    namespaces::within("peers", || report(&agents, &race(&agents)));
}

/// The figures of every round, for each agent.
fn race(agents: &[Agent]) -> Vec<Vec<Figures>> {
    let mut rounds = vec![Vec::new(); agents.len()];
    for round in 0..ROUNDS {
        // Each goes first in turn, so that none always follows the same one.
        for place in 0..agents.len() {
            let index = (round + place) % agents.len();
            rounds[index].push(trial::run(&agents[index]));
        }
    }
    rounds
}

fn report(agents: &[Agent], rounds: &[Vec<Figures>]) {
    for (index, measure) in MEASURES.into_iter().enumerate() {
        println!("{measure}");
        let own = median(&rounds[0], index);
        for (agent, rounds) in agents.iter().zip(rounds) {
            let figure = median(rounds, index);
            println!("  {:<24} {figure:>8.2} / {own:.2} = {:.2}", agent.name, figure / own);
        }
    }
}

fn median(rounds: &[Figures], measure: usize) -> f64 {
    let mut figures: Vec<_> = rounds.iter().map(|round| round[measure]).collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
