//! `weft health` for people and for monitoring.

use weft_tests::Worker;

use crate::support::simulation;

fn kinds(worker: &Worker) -> Vec<String> {
    let problems = worker.json(&["health"])["problems"].as_array().cloned().unwrap_or_default();
    problems.iter().map(|problem| problem["kind"].as_str().unwrap().to_owned()).collect()
}

fn wait_for(worker: &Worker, expected: &[&str]) {
    worker.process.wait_until(&format!("the problems {expected:?}"), || kinds(worker) == expected);
}

#[tokio::test]
async fn the_check_fails_until_a_problem_is_accepted_and_again_when_it_returns() {
    let (worker, _) = simulation(&[]).await;
    for _ in 0..2 {
        worker.cli(&["health", "--check"]).success();
        worker.cli(&["sim", "pull", "leaf-1/5"]).success();
        wait_for(&worker, &["lost-link"]);
        assert!(worker.cli(&["health", "--check"]).stderr.contains("1 problem"));
        assert!(worker.cli(&["health", "--accept", "--check"]).success().contains("leaf-1"));
        worker.cli(&["sim", "restore", "leaf-1/5"]).success();
        worker.process.wait_until("the link", || !worker.cli(&["health"]).stdout.contains("check its cable"));
    }
}

#[tokio::test]
async fn a_drain_ends_at_either_end_of_its_link_whether_that_is_up_or_not() {
    let (worker, _) = simulation(&[]).await;
    let far_end = worker.json(&["port", "show", "leaf-1/5"])["peer"]["name"].as_str().unwrap().to_owned();
    for is_pulled in [false, true] {
        worker.cli(&["drain", "leaf-1/5"]).success();
        assert_eq!(kinds(&worker), ["drained"]);
        if is_pulled {
            worker.cli(&["sim", "pull", "leaf-1/5"]).success();
            worker.process.wait_until("the pull", || worker.status()["fabric"]["links"] == 63);
        }
        worker.cli(&["undrain", &far_end]).success();
        wait_for(&worker, if is_pulled { &["lost-link"] } else { &[] });
    }
}
