//! `seawall doctor`

use crate::config::Config;
use crate::support::finding::{Check, Finding, Severity};
use crate::{doctor, upgrade};

pub async fn run(config: &Config) -> anyhow::Result<()> {
    let mut checks = doctor::examine(config).await?;
    if let Some(redis) = &config.redis
        && let Some(finding) = upgrade::leftovers(redis, config.likes.lanes).await
    {
        checks.push(Check { name: "format 1", findings: Some(vec![finding]) });
    }
    checks.iter().for_each(print);

    let count = |severity, noun| {
        let findings = checks.iter().flat_map(|check| check.findings.iter().flatten());
        let count = findings.filter(|finding| finding.severity == severity).count();
        (count, format!("{count} {noun}{}", if count == 1 { "" } else { "s" }))
    };
    let ((problem_count, problems), (_, warnings)) =
        (count(Severity::Problem, "problem"), count(Severity::Warning, "warning"));
    anyhow::ensure!(problem_count == 0, "found {problems} and {warnings}");
    println!("\nFound {problems} and {warnings}.");
    Ok(())
}

fn print(Check { name, findings }: &Check) {
    let Some(findings) = findings else { return println!("skipped  {name}") };
    if findings.is_empty() {
        println!("ok       {name}");
    }
    for Finding { severity, fact, mend } in findings {
        let label = match severity {
            Severity::Problem => "PROBLEM",
            Severity::Warning => "warning",
        };
        println!("{label}  {name}: {fact}.\n         To mend: {mend}.");
    }
}
