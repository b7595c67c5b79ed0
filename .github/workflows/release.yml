# Makes a draft with unsigned files. The key stays offline: see Releases in docs/market.md.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yml

  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    # Its glibc, 2.36, is the oldest that the binary is sure to run on.
    container: rust:1.95-bookworm
    env:
      CLAT_RELEASE_URL: ${{ github.server_url }}/${{ github.repository }}/releases
      CLAT_RELEASE_KEYS: ${{ vars.CLAT_RELEASE_KEYS }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Let git use the runner's checkout
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - name: Check the tag and the keys
        run: |
          : "${CLAT_RELEASE_KEYS:?set this variable of the repository to the public key}"
          grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml ||
            { echo "$GITHUB_REF_NAME is not the version in Cargo.toml" && exit 1; }
      - run: .ci/release target/site
      - name: Run what was packed
        run: |
          cd "$(mktemp -d)"
          tar -xzf "$GITHUB_WORKSPACE"/target/site/download/*/*.tar.gz --strip-components 1
          ./clat demo
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/site
          if-no-files-found: error

  draft:
    needs: [check, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Make the draft
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
        run: >
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes
          --prerelease=${{ contains(github.ref_name, '-') }}
          "download/$GITHUB_REF_NAME"/* latest/download/TAG
