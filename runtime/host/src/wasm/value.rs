//! Checks the arguments of a call from outside the tree against the function's type.

use wasmtime::component::{Type, Val, types::ComponentFunc};

use super::Arguments;

pub(super) fn arguments(function: &ComponentFunc, given: Arguments) -> Result<Vec<Val>, String> {
    let (wanted, count) = (
        function.params().len(),
        match &given {
            Arguments::Values(values) => values.len(),
            Arguments::Wave(texts) => texts.len(),
        },
    );
    if count != wanted {
        return Err(format!("it takes {wanted} arguments, and was given {count}"));
    }
    match given {
        Arguments::Values(values) => {
            match function.params().zip(&values).find(|((_, ty), value)| !fits(value, ty)) {
                Some(((name, _), value)) => Err(format!("`{name}` cannot be {value:?}")),
                None => Ok(values),
            }
        }
        Arguments::Wave(texts) => {
            let parse = |((name, ty), text): ((&str, Type), String)| match ty {
                Type::String if !text.starts_with('"') => Ok(Val::String(text)),
                Type::Own(_) | Type::Borrow(_) => {
                    Err(format!("`{name}` can only come from a plugin"))
                }
                ty => Val::from_wave(&ty, &text)
                    .map_err(|error| format!("`{name}` cannot be `{text}`: {error:#}")),
            };
            function.params().zip(texts).map(parse).collect()
        }
    }
}

fn fits(value: &Val, ty: &Type) -> bool {
    let payload = |value: &Option<Box<Val>>, ty: Option<Type>| match (value, ty) {
        (Some(value), Some(ty)) => fits(value, &ty),
        (value, ty) => value.is_none() && ty.is_none(),
    };
    match (value, ty) {
        (Val::Bool(_), Type::Bool)
        | (Val::S8(_), Type::S8)
        | (Val::U8(_), Type::U8)
        | (Val::S16(_), Type::S16)
        | (Val::U16(_), Type::U16)
        | (Val::S32(_), Type::S32)
        | (Val::U32(_), Type::U32)
        | (Val::S64(_), Type::S64)
        | (Val::U64(_), Type::U64)
        | (Val::Float32(_), Type::Float32)
        | (Val::Float64(_), Type::Float64)
        | (Val::Char(_), Type::Char)
        | (Val::String(_), Type::String) => true,
        (Val::List(items), Type::List(list)) => items.iter().all(|item| fits(item, &list.ty())),
        (Val::Tuple(items), Type::Tuple(tuple)) => {
            items.len() == tuple.types().len()
                && items.iter().zip(tuple.types()).all(|(item, ty)| fits(item, &ty))
        }
        (Val::Record(fields), Type::Record(record)) => {
            let mut pairs = fields.iter().zip(record.fields());
            fields.len() == record.fields().len()
                && pairs.all(|((name, value), field)| name == field.name && fits(value, &field.ty))
        }
        (Val::Variant(name, value), Type::Variant(variant)) => {
            variant.cases().any(|case| case.name == name && payload(value, case.ty))
        }
        (Val::Enum(name), Type::Enum(cases)) => cases.names().any(|case| case == name),
        (Val::Flags(set), Type::Flags(flags)) => {
            set.iter().all(|name| flags.names().any(|flag| flag == name))
        }
        (Val::Option(value), Type::Option(option)) => {
            value.as_ref().is_none_or(|value| fits(value, &option.ty()))
        }
        (Val::Result(Ok(value)), Type::Result(result)) => payload(value, result.ok()),
        (Val::Result(Err(value)), Type::Result(result)) => payload(value, result.err()),
        _ => false,
    }
}
