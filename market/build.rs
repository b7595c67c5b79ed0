fn main() {
    // `include_dir!` does not notice a new file.
    println!("cargo::rerun-if-changed=../sdk/clat-plugin");
    println!("cargo::rerun-if-changed=../wit");
}
