mod acls;
mod exchanges;
mod texts;
mod web_tokens;
