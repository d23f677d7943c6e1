//! Generated from `wit/`.

wit_bindgen::generate!({
    path: ["../../wit/kernel", "../../wit/host", "../../wit/harness"],
    inline: "
        package cordis:sdk;
        world sdk {
            include cordis:kernel/guest@0.1.0;
            include cordis:host/imports@0.1.0;
            include cordis:harness/imports@0.1.0;
        }
    ",
    world: "cordis:sdk/sdk",
    generate_all,
    additional_derives: [PartialEq],
    pub_export_macro: true,
    export_macro_name: "export_plugin",
    default_bindings_module: "::cordis_sdk::bindings",
});
