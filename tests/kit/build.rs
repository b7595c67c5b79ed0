fn main() -> anyhow::Result<()> {
    clat_bundle_builder::build(&["tests/components/showcase", "tests/components/unruly"])
}
