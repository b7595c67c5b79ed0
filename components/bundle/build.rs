fn main() -> anyhow::Result<()> {
    // Tools are offered to the model in this order.
    clat_bundle_builder::build(&[
        "components/files",
        "components/search",
        "components/shell",
        "components/images",
        "components/compaction",
        "components/titles",
    ])
}
