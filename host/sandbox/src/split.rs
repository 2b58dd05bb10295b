//! Takes a language's runtime out of a component, so that it is compiled once and not for each version of a plugin.
//!
//! A Python or JavaScript component is an interpreter's code, the same in every build, and in another module a
//! snapshot of its memory, which holds the plugin. The code becomes an import of the component. The parts are plain
//! Wasm, and are validated as any is.

use std::ops::Range;

use wasm_encoder::{
    Alias, Component, ComponentAliasSection, ComponentImportSection, ComponentOuterAliasKind, ComponentTypeRef,
    CoreTypeSection, EntityType, ModuleType, NestedComponentSection, RawSection,
    reencode::{Reencode, RoundtripReencoder as Same},
};
use wasmparser::{Chunk, ComponentAlias, ComponentExternalKind, ExternalKind, Parser, Payload};
use wasmtime::{Result, bail, error::Context};

/// A smaller module compiles in no time.
const LEAST_CODE: u32 = 64 << 10;

#[derive(Default)]
pub struct Parts<'a> {
    pub component: Component,
    /// The core modules that it now imports, by name.
    pub runtimes: Vec<(String, &'a [u8])>,
}

/// No module or type changes its number, so all else is copied as it is.
pub fn split(wasm: &[u8]) -> Result<Parts<'_>> {
    let (top, mut parts) = (sections(wasm)?, Parts::default());
    // jco puts its modules in a nested component. The wrapper then has none, whose numbers an import would shift.
    let is_wrapper = !top.iter().any(adds_a_module);
    for section in &top {
        match section {
            Payload::CoreTypeSection(_) => bail!("its own core types would be renumbered"),
            Payload::ComponentSection { unchecked_range, .. } if is_wrapper => {
                let (wasm, mut nested) = (within(wasm, unchecked_range), Component::new());
                for section in &sections(wasm)? {
                    let Some(index) = parts.import(wasm, section)? else {
                        copy(wasm, section, &mut nested);
                        continue;
                    };
                    let alias = Alias::Outer { kind: ComponentOuterAliasKind::CoreModule, count: 1, index };
                    nested.section(ComponentAliasSection::new().alias(alias));
                }
                parts.component.section(&NestedComponentSection(&nested));
            }
            _ if parts.import(wasm, section)?.is_some() => {}
            _ => copy(wasm, section, &mut parts.component),
        }
    }
    Ok(parts)
}

impl<'a> Parts<'a> {
    /// If the section is a module of much code and no memory, imports that in its place, and gives its number.
    fn import(&mut self, wasm: &'a [u8], section: &Payload) -> Result<Option<u32>> {
        let Payload::ModuleSection { unchecked_range, .. } = section else { return Ok(None) };
        let module = within(wasm, unchecked_range);
        let own = sections(module)?;
        let is_large = own.iter().any(|it| matches!(it, Payload::CodeSectionStart { size: LEAST_CODE.., .. }));
        if !is_large || own.iter().any(|it| matches!(it, Payload::MemorySection(_))) {
            return Ok(None);
        }
        let (number, mut types) = (self.runtimes.len() as u32, CoreTypeSection::new());
        let name = format!("onceward-runtime{number}");
        types.ty().module(&signature(own)?);
        self.component.section(&types);
        self.component.section(ComponentImportSection::new().import(&*name, ComponentTypeRef::Module(number)));
        self.runtimes.push((name, module));
        Ok(Some(number))
    }
}

fn adds_a_module(section: &Payload) -> bool {
    match section {
        Payload::ComponentAliasSection(aliases) => aliases.clone().into_iter().any(|alias| {
            matches!(alias, Ok(ComponentAlias::InstanceExport { kind: ComponentExternalKind::Module, .. }))
        }),
        other => matches!(other, Payload::ModuleSection { .. }),
    }
}

fn copy(wasm: &[u8], section: &Payload, to: &mut Component) {
    if let Some((id, range)) = section.as_section() {
        to.section(&RawSection { id, data: within(wasm, &range) });
    }
}

/// For a range that [`sections`] has seen to lie within these bytes.
fn within<'a>(wasm: &'a [u8], range: &Range<u64>) -> &'a [u8] {
    &wasm[range.start as usize..range.end as usize]
}

/// The sections of a module or a component, with no look into code or into what is nested.
fn sections(wasm: &[u8]) -> Result<Vec<Payload<'_>>> {
    let (mut parser, mut rest, mut sections) = (Parser::new(0), wasm, Vec::new());
    while !rest.is_empty() {
        let Chunk::Parsed { consumed, payload } = parser.parse(rest, true)? else { bail!("it ends too soon") };
        let skipped = match &payload {
            Payload::ModuleSection { unchecked_range, .. } | Payload::ComponentSection { unchecked_range, .. } => {
                (unchecked_range.end - unchecked_range.start) as usize
            }
            Payload::CodeSectionStart { size, .. } => {
                parser.skip_section();
                *size as usize
            }
            _ => 0,
        };
        rest = rest.get(consumed + skipped..).context("it ends too soon")?;
        sections.push(payload);
    }
    Ok(sections)
}

/// The type under which a component imports the module.
fn signature(module: Vec<Payload>) -> Result<ModuleType> {
    let (mut signature, mut items) = (ModuleType::new(), Vec::new());
    for section in module {
        match section {
            Payload::TypeSection(types) => {
                for group in types {
                    Same.parse_recursive_type_group(signature.ty(), group?)?;
                }
            }
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    let import = import?;
                    let item = Same.entity_type(import.ty)?;
                    signature.import(import.module, import.name, item);
                    items.push(item);
                }
            }
            Payload::FunctionSection(functions) => {
                for function in functions {
                    items.push(EntityType::Function(function?));
                }
            }
            Payload::TableSection(tables) => {
                for table in tables {
                    items.push(Same.table_type(table?.ty)?.into());
                }
            }
            Payload::GlobalSection(globals) => {
                for global in globals {
                    items.push(Same.global_type(global?.ty)?.into());
                }
            }
            Payload::ExportSection(exports) => {
                let of = |kind: fn(&&EntityType) -> bool| items.iter().filter(kind).collect::<Vec<_>>();
                let spaces = [
                    (ExternalKind::Func, of(|item| matches!(item, EntityType::Function(_)))),
                    (ExternalKind::Table, of(|item| matches!(item, EntityType::Table(_)))),
                    (ExternalKind::Memory, of(|item| matches!(item, EntityType::Memory(_)))),
                    (ExternalKind::Global, of(|item| matches!(item, EntityType::Global(_)))),
                ];
                for export in exports {
                    let export = export?;
                    let space = spaces.iter().find(|(kind, _)| *kind == export.kind);
                    let item = space.and_then(|(_, space)| space.get(export.index as usize));
                    signature.export(export.name, **item.context("an export is of no known kind")?);
                }
            }
            _ => {}
        }
    }
    Ok(signature)
}
