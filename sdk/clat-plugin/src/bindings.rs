//! The code that wit-bindgen generates from the ABI.

// The canonical ABI passes raw pointers.
#![allow(unsafe_code, unreachable_pub, clippy::too_many_arguments)]

wit_bindgen::generate!({
    path: "../../wit",
    world: "imports",
    additional_derives: [PartialEq],
    generate_unused_types: true,
});

pub mod describe_export {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "describe-export",
        pub_export_macro: true,
        export_macro_name: "export_describe",
        with: { "clat:plugin/types@1.0.0": crate::bindings::clat::plugin::types },
    });
}

pub mod tools_export {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "tools-export",
        pub_export_macro: true,
        export_macro_name: "export_tools",
        with: { "clat:plugin/types@1.0.0": crate::bindings::clat::plugin::types },
    });
}

pub mod commands_export {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "commands-export",
        pub_export_macro: true,
        export_macro_name: "export_commands",
        with: { "clat:plugin/types@1.0.0": crate::bindings::clat::plugin::types },
    });
}

pub mod compaction_export {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "compaction-export",
        pub_export_macro: true,
        export_macro_name: "export_compaction",
        with: { "clat:plugin/types@1.0.0": crate::bindings::clat::plugin::types },
    });
}

pub mod hooks_export {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "hooks-export",
        pub_export_macro: true,
        export_macro_name: "export_hooks",
        with: { "clat:plugin/types@1.0.0": crate::bindings::clat::plugin::types },
    });
}
