//! Finds the functions that a component exports, and describes each as a tool.

use serde_json::{Value, json};
use wasmtime::component::types::{ComponentFunc, ComponentItem};
use wasmtime::component::{Component, ComponentExportIndex, Type};

use crate::comments::Comments;
use crate::values::{Schemas, identifier};

/// componentize-py leaves this interface in a component. Only its own build uses it.
const BUILD_INTERFACE: &str = "exports";

pub struct Function {
    pub name: String,
    pub index: ComponentExportIndex,
    pub signature: ComponentFunc,
    /// As `tools/list` has it.
    pub tool: Value,
}

struct Export<'a> {
    interface: Option<&'a str>,
    name: String,
    index: Option<ComponentExportIndex>,
    item: ComponentItem,
}

/// A function keeps its own name, unless two interfaces have that name.
pub fn exported_by(component: &Component, comments: &Comments) -> Vec<Function> {
    let engine = component.engine();
    let world = component.component_type();
    let mut exports = Vec::new();
    for (name, export) in world.exports(engine) {
        let index = component.get_export_index(None, name);
        let ComponentItem::ComponentInstance(instance) = export.ty else {
            exports.push(Export { interface: None, name: name.into(), index, item: export.ty });
            continue;
        };
        if name == BUILD_INTERFACE || name.starts_with("wasi:") {
            continue;
        }
        // `example:web/pages@1.0.0` is `pages`.
        let interface = name.split('@').next().and_then(|name| name.rsplit('/').next());
        for (name, member) in instance.exports(engine) {
            let index = component.get_export_index(index.as_ref(), name);
            exports.push(Export { interface, name: name.into(), index, item: member.ty });
        }
    }

    let field_comments = exports.iter().filter_map(|export| match &export.item {
        ComponentItem::Type(record @ Type::Record(_)) => {
            Some((record, comments.of_fields(export.interface, &export.name)?))
        }
        _ => None,
    });
    let schemas = Schemas { field_comments: field_comments.collect() };
    let is_function = |export: &&Export| matches!(export.item, ComponentItem::ComponentFunc(_));
    let function = |export: &Export| {
        let ComponentItem::ComponentFunc(signature) = &export.item else { return None };
        let namesakes = exports.iter().filter(is_function).filter(|other| other.name == export.name).count();
        let name = match export.interface {
            Some(interface) if namesakes > 1 => identifier(&format!("{interface}-{}", export.name)),
            _ => identifier(&export.name),
        };
        let Some(mut tool) = tool(&name, signature, &schemas) else {
            eprintln!(
                "{} is left out, since it has a resource or a stream, which JSON cannot hold",
                export.name
            );
            return None;
        };
        if let Some(comment) = comments.of_function(export.interface, &export.name) {
            tool["description"] = comment.into();
        }
        Some(Function { name, index: export.index?, signature: signature.clone(), tool })
    };
    exports.iter().filter_map(function).collect()
}

fn tool(name: &str, signature: &ComponentFunc, schemas: &Schemas) -> Option<Value> {
    let mut tool = json!({"name": name, "inputSchema": schemas.of_fields(signature.params(), None)?});
    let output = match signature.results().next() {
        Some(Type::Result(result)) => {
            // The error becomes the text of a failure, so it must fit in JSON too.
            result.err().map_or(Some(Value::Null), |error| schemas.of(&error))?;
            result.ok()
        }
        output => output,
    };
    // A string is sent as text, as other servers send it.
    if let Some(output) = output.filter(|output| *output != Type::String) {
        tool["outputSchema"] = schemas.of(&output)?;
    }
    Some(tool)
}
