//! The `#[tool]` and `#[command]` attributes. Use them through `clat-plugin`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{
    Attribute, Error, Expr, FnArg, GenericArgument, Ident, ItemFn, Lit, LitInt, LitStr, Meta, Pat,
    PathArguments, Result, Type,
};

/// Makes a function a tool. `effect` names the strongest `Effect` it can have. With
/// `needs_vision`, it is offered only to a model that takes images. `editor = "replace"` or
/// `"patch"` keeps it from models that edit files the other way, and `grammar = TEXT` gives the
/// Lark grammar of its one required argument. With `runs_together`, neighbouring calls of one
/// reply run at once.
///
/// The doc comments of the function and of its arguments go to the model. An
/// argument is required unless it is an `Option` or has a default. `#[arg(…)]`
/// on an argument takes:
///
/// - `default = LITERAL`;
/// - `min = N` and `max = N`, for whole numbers, and `clamp` to take one past them for the bound;
/// - `hidden`, for an argument that is understood but not offered;
/// - `alias = "name"`, any number of times, for names that models often use instead;
/// - `journal_limit = BYTES`, past which the journal keeps only the value's length.
#[proc_macro_attribute]
pub fn tool(
    options: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let mut given = ToolOptions::default();
    let parser = syn::meta::parser(|meta| {
        match meta.path.require_ident()?.to_string().as_str() {
            "effect" => given.effect = Some(meta.value()?.parse()?),
            "needs_vision" => given.needs_vision = true,
            "runs_together" => given.runs_together = true,
            "editor" => given.editor = Some(meta.value()?.parse()?),
            "grammar" => given.grammar = Some(meta.value()?.parse()?),
            _ => {
                return Err(
                    meta.error("expected effect, needs_vision, runs_together, editor or grammar")
                );
            }
        }
        Ok(())
    });
    syn::parse_macro_input!(options with parser);
    let function = syn::parse_macro_input!(item as ItemFn);
    expand(given, function).unwrap_or_else(Error::into_compile_error).into()
}

#[derive(Default)]
struct ToolOptions {
    effect: Option<Ident>,
    needs_vision: bool,
    runs_together: bool,
    editor: Option<LitStr>,
    grammar: Option<Expr>,
}

/// Makes a function a slash command of the same name. It takes the rest of the
/// line as a `&str`, and its doc comment is its help. `name = "a-b"` gives it another name, and
/// `alias = "name"` a further one, which gives way to a command of the user's own.
#[proc_macro_attribute]
pub fn command(
    options: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let (mut name, mut aliases) = (None::<LitStr>, Vec::<LitStr>::new());
    let parser = syn::meta::parser(|meta| {
        if meta.path.is_ident("alias") {
            aliases.push(meta.value()?.parse()?);
        } else if meta.path.is_ident("name") {
            name = Some(meta.value()?.parse()?);
        } else {
            return Err(meta.error("expected `name = …` or `alias = …`"));
        }
        Ok(())
    });
    syn::parse_macro_input!(options with parser);
    let function = syn::parse_macro_input!(item as ItemFn);
    let (ident, description) = (&function.sig.ident, documentation(&function.attrs));
    let name = name.map_or(ident.to_string(), |name| name.value());
    let constant = quote! {
        const COMMAND: ::clat_plugin::__private::Command = ::clat_plugin::__private::Command {
            name: #name,
            aliases: &[#(#aliases),*],
            description: #description,
            run: #ident,
        };
    };
    with_constant(&function, &constant).into()
}

/// A type with the function's name lets `export!` find the constant by that name.
fn with_constant(function: &ItemFn, constant: &TokenStream) -> TokenStream {
    let (ident, visibility) = (&function.sig.ident, &function.vis);
    quote! {
        #[allow(clippy::too_many_arguments)]
        #function

        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #visibility enum #ident {}

        impl #ident {
            #visibility #constant
        }
    }
}

fn expand(options: ToolOptions, mut function: ItemFn) -> Result<TokenStream> {
    let ToolOptions { effect, needs_vision, runs_together, editor, grammar } = options;
    let (editor, grammar) = (option(editor), option(grammar));
    let ident = function.sig.ident.clone();
    let effect = effect.ok_or_else(|| {
        Error::new(ident.span(), "name the tool's strongest effect, as in #[tool(effect = Read)]")
    })?;
    let description = documentation(&function.attrs);
    if description.is_empty() {
        return Err(Error::new(ident.span(), "add a doc comment: it is what the model reads"));
    }
    let parameters = function.sig.inputs.iter_mut().map(parameter).collect::<Result<Vec<_>>>()?;
    let indices = 0..parameters.len();
    let name = ident.to_string();
    let constant = quote! {
        const TOOL: ::clat_plugin::__private::Tool = ::clat_plugin::__private::Tool {
            name: #name,
            description: #description,
            effect: ::clat_plugin::Effect::#effect,
            needs_vision: #needs_vision,
            runs_together: #runs_together,
            editor: #editor,
            grammar: #grammar,
            parameters: &[#(#parameters),*],
            run: |mut _arguments| #ident(#(_arguments.take(#indices)?),*),
        };
    };
    Ok(with_constant(&function, &constant))
}

/// Describes an argument and strips its attributes, which Rust would refuse.
fn parameter(input: &mut FnArg) -> Result<TokenStream> {
    let span = input.span();
    let FnArg::Typed(input) = input else {
        return Err(Error::new(span, "a tool is a free function"));
    };
    let Pat::Ident(pattern) = &*input.pat else {
        return Err(Error::new(span, "a tool's argument needs a plain name"));
    };
    let name = pattern.ident.to_string().trim_start_matches("r#").to_owned();
    let attributes = std::mem::take(&mut input.attrs);
    let description = documentation(&attributes);

    let mut aliases: Vec<LitStr> = Vec::new();
    let mut default: Option<String> = None;
    let [mut min, mut max, mut journal_limit] = [None::<LitInt>, None, None];
    let (mut clamps, mut is_hidden) = (false, false);
    for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("arg")) {
        attribute.parse_nested_meta(|meta| {
            match meta.path.require_ident()?.to_string().as_str() {
                "alias" => aliases.push(meta.value()?.parse()?),
                "default" => default = Some(json(&meta.value()?.parse()?)?),
                "min" => min = Some(meta.value()?.parse()?),
                "max" => max = Some(meta.value()?.parse()?),
                "journal_limit" => journal_limit = Some(meta.value()?.parse()?),
                "clamp" => clamps = true,
                "hidden" => is_hidden = true,
                _ => {
                    let known = "expected alias, default, min, max, clamp, hidden or journal_limit";
                    return Err(meta.error(known));
                }
            }
            Ok(())
        })?;
    }

    let inner = inside_option(&input.ty);
    let required = inner.is_none() && default.is_none();
    let schema_type = inner.unwrap_or(&input.ty);
    let default = option(default);
    let [min, max, journal_limit] = [min, max, journal_limit].map(option);
    Ok(quote! {
        ::clat_plugin::__private::Parameter {
            name: #name,
            aliases: &[#(#aliases),*],
            description: #description,
            required: #required,
            default: #default,
            min: #min,
            max: #max,
            clamps: #clamps,
            is_hidden: #is_hidden,
            journal_limit: #journal_limit,
            type_schema: ::clat_plugin::__private::Parameter::schema_of::<#schema_type>,
        }
    })
}

/// Doc comments as prose: wrapped lines are joined, and a blank one ends a line.
fn documentation(attributes: &[Attribute]) -> String {
    let lines: Vec<String> = attributes
        .iter()
        .filter_map(|attribute| match &attribute.meta {
            Meta::NameValue(pair) if pair.path.is_ident("doc") => match &pair.value {
                Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
                _ => None,
            },
            _ => None,
        })
        .map(|line| line.trim().to_owned())
        .collect();
    lines.split(String::is_empty).map(|wrapped| wrapped.join(" ")).collect::<Vec<_>>().join("\n")
}

fn inside_option(outer: &Type) -> Option<&Type> {
    let Type::Path(path) = outer else { return None };
    let segment = path.path.segments.last().filter(|segment| segment.ident == "Option")?;
    let PathArguments::AngleBracketed(generics) = &segment.arguments else { return None };
    match generics.args.first()? {
        GenericArgument::Type(inner) => Some(inner),
        _ => None,
    }
}

fn json(literal: &Lit) -> Result<String> {
    match literal {
        Lit::Bool(boolean) => Ok(boolean.value.to_string()),
        Lit::Int(integer) => Ok(integer.base10_digits().to_owned()),
        Lit::Str(text) => Ok(format!("{:?}", text.value())),
        _ => Err(Error::new(literal.span(), "a default is a boolean, a whole number or a string")),
    }
}

fn option(value: Option<impl ToTokens>) -> TokenStream {
    value.map_or_else(|| quote!(None), |value| quote!(Some(#value)))
}
