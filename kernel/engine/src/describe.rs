//! Asks a built-in what it offers, at build time. A plugin is asked by the host, with limits.

use serde_json::Value;
use wasmtime::component::{Component, Linker};
use wasmtime::{Result, Store, format_err};

use crate::portable_schema;

const INTERFACE: &str = "clat:plugin/describe@1.0.0";

/// The component's description, with its tools' schemas in the form that every provider takes.
pub(crate) fn describe_built_in(component: &Component) -> Result<Value> {
    let mut description: Value = serde_json::from_str(&call_describe(component)?)?;
    let tools = description.get_mut("tools").and_then(Value::as_array_mut);
    for tool in tools.into_iter().flatten() {
        tool["parameters"] = portable_schema(&tool["parameters"])
            .map_err(|problem| format_err!("the tool {} is unusable: {problem}", tool["name"]))?;
    }
    Ok(description)
}

fn call_describe(component: &Component) -> Result<String> {
    let mut linker = Linker::new(component.engine());
    linker.define_unknown_imports_as_traps(component)?;
    let mut store = Store::new(component.engine(), ());
    store.set_fuel(u64::MAX)?;
    store.set_epoch_deadline(1);

    let interface = component.get_export_index(None, INTERFACE);
    let function = component.get_export_index(interface.as_ref(), "describe");
    let function = function.ok_or_else(|| format_err!("it does not export {INTERFACE}"))?;
    let instance = linker.instantiate(&mut store, component)?;
    let describe = instance.get_typed_func::<(), (String,)>(&mut store, function)?;
    Ok(describe.call(&mut store, ())?.0)
}
